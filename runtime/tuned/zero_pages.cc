#include "graft/runtime/tuned/zero_pages.h"

#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <new>

#include "graft/model/value_copier.h"
#include "graft/runtime/tuned/lowering/file_pages.h"

namespace graft::tuned {
namespace {

constexpr size_t kPage = 4 << 10;
// Less does not repay a mapping.
constexpr size_t kLeastBytes = 16 * kPage;
// So much of a mapped file is resident at one time.
constexpr size_t kChunk = 1024 * kPage;

}  // namespace

c10::Storage CopyWithoutZeroPages(const c10::Storage& storage) {
  const size_t size = storage.nbytes();
  if (size < kLeastBytes) return CopyStorage(storage);
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  c10::Storage copy(
      c10::Storage::use_byte_size_t(), size,
      c10::InefficientStdFunctionContext::makeDataPtr(
          pages, [size](void* data) { munmap(data, size); }, c10::kCPU),
      c10::GetCPUAllocator(), /*resizable=*/true);

  static constexpr std::array<char, kPage> kZeros = {};
  const auto* from = static_cast<const char*>(storage.data());
  for (size_t chunk = 0; chunk < size; chunk += kChunk) {
    const size_t end = std::min(size, chunk + kChunk);
    for (size_t at = chunk; at < end; at += kPage) {
      const size_t bytes = std::min(kPage, end - at);
      if (std::memcmp(from + at, kZeros.data(), bytes) == 0) continue;
      std::memcpy(static_cast<char*>(pages) + at, from + at, bytes);
    }
    ReleaseFilePages(from + chunk, end - chunk);
  }
  return copy;
}

}  // namespace graft::tuned
