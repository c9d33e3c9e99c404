#ifndef GRAFT_MODEL_IO_BYTES_H_
#define GRAFT_MODEL_IO_BYTES_H_

#include <bit>
#include <cstddef>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace graft {

static_assert(std::endian::native == std::endian::little,
              "tensors are mapped from little-endian files");

// Writable memory, from a file or from the heap, that lives as long as any copy
// or slice of it does.
class Bytes {
 public:
  // What LibTorch's allocator gives a tensor.
  static constexpr size_t kAlignment = 64;

  // Aligned and uninitialized.
  static absl::StatusOr<Bytes> Allocate(size_t size);
  static absl::StatusOr<Bytes> Copy(absl::string_view content);

  Bytes() = default;
  // `mapped` says that the memory is a private mapping of a file.
  Bytes(std::shared_ptr<char> data, size_t size, bool mapped)
      : data_(std::move(data)), size_(size), mapped_(mapped) {}

  char* data() const { return data_.get(); }
  size_t size() const { return size_; }
  absl::string_view view() const { return {data_.get(), size_}; }

  // Shares the memory. The range must lie inside.
  Bytes Slice(size_t offset, size_t size) const {
    return {std::shared_ptr<char>(data_, data() + offset), size, mapped_};
  }

  // Hands a mapping's pages back until they are next read, so that one pass
  // over a file does not keep it resident. Only for bytes never written.
  void Evict() const;

 private:
  std::shared_ptr<char> data_;
  size_t size_ = 0;
  bool mapped_ = false;
};

// The number at `offset`, which the caller has checked to lie inside `bytes`.
template <typename Number>
Number LoadLittleEndian(absl::string_view bytes, size_t offset) {
  Number number;
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

template <typename Number>
void AppendLittleEndian(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

// A name from a file, fit for a one-line message: quoted, escaped and short.
std::string Quoted(absl::string_view name);

}  // namespace graft

#endif  // GRAFT_MODEL_IO_BYTES_H_
