#include "graft/model/io/bytes.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"

namespace graft {

absl::StatusOr<Bytes> Bytes::Allocate(size_t size) {
  void* data = nullptr;
  if (posix_memalign(&data, kAlignment, size == 0 ? 1 : size) != 0) {
    return absl::ResourceExhaustedError(
        absl::StrCat("there is not enough memory for ", size, " bytes"));
  }
  return Bytes(std::shared_ptr<char>(static_cast<char*>(data), std::free), size,
               /*mapped=*/false);
}

absl::StatusOr<Bytes> Bytes::Copy(absl::string_view content) {
  ABSL_ASSIGN_OR_RETURN(Bytes copy, Allocate(content.size()));
  content.copy(copy.data(), content.size());
  return copy;
}

void Bytes::Evict() const {
  if (!mapped_) return;
  // Whole pages only: the others are shared with neighbouring bytes.
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t lead = -reinterpret_cast<uintptr_t>(data()) % page;
  if (size_ < lead + page) return;
  madvise(data() + lead, (size_ - lead) / page * page, MADV_DONTNEED);
}

std::string Quoted(absl::string_view name) {
  constexpr size_t kLongest = 200;
  return absl::StrCat("'", absl::Utf8SafeCEscape(name.substr(0, kLongest)),
                      name.size() > kLongest ? "...'" : "'");
}

}  // namespace graft
