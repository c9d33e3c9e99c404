#ifndef GRAFT_RUNTIME_KERNELS_BUFFER_H_
#define GRAFT_RUNTIME_KERNELS_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace graft::kernels {

// 32 bits. Where the arithmetic is on integers they hold two or four factors or
// an int32 sum, so that one blocking scheme serves every kind.
using Word = float;

inline constexpr int64_t kWordsPerCacheLine = 16;

// Uninitialized words on a cache line's boundary, in huge pages if they fill
// some.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t words);

  Word* data() const { return words_.get(); }
  int64_t size() const { return size_; }
  size_t bytes() const { return size_ * sizeof(Word); }

 private:
  struct Release {
    void operator()(Word* words) const { ::operator delete(words, alignment); }
    std::align_val_t alignment;
  };

  std::unique_ptr<Word, Release> words_;
  int64_t size_ = 0;
};

// What a kernel may need at one time.
enum class ScratchUse : uint8_t { kBands, kInterleaved, kInput, kSums, kTile };

// The calling thread's memory for `use`, valid until it next asks for it.
Word* Scratch(ScratchUse use, int64_t words);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_BUFFER_H_
