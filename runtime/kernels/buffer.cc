#include "graft/runtime/kernels/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

namespace graft::kernels {

Buffer::Buffer(int64_t words) : size_(words) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t huge_bytes = bytes() / kHugePage * kHugePage;
  const std::align_val_t alignment{
      huge_bytes > 0 ? kHugePage : kWordsPerCacheLine * sizeof(Word)};
  words_ = {static_cast<Word*>(::operator new(bytes(), alignment)),
            Release{alignment}};
#ifdef MADV_HUGEPAGE
  if (huge_bytes > 0) madvise(data(), huge_bytes, MADV_HUGEPAGE);
#endif
}

Word* Scratch(ScratchUse use, int64_t words) {
  thread_local std::array<Buffer, static_cast<int>(ScratchUse::kTile) + 1> all;
  Buffer& buffer = all[static_cast<int>(use)];
  if (buffer.size() < words) {
    buffer = Buffer(words);
    // Unused lanes are computed on too, and stray subnormals would be slow.
    std::fill_n(buffer.data(), words, Word{0});
  }
  return buffer.data();
}

}  // namespace graft::kernels
