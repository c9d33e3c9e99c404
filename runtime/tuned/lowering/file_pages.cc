#include "graft/runtime/tuned/lowering/file_pages.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <vector>

namespace graft::tuned {

void ReleaseFilePages(const void* data, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const auto address = reinterpret_cast<uintptr_t>(data);
  const size_t first = (address + page - 1) / page;
  const size_t end = (address + bytes) / page;
  if (end <= first) return;

  // One word for each page. A page of a private mapping loses this bit when it
  // is written, and dropping any page without it would lose data.
  constexpr uint64_t kOfFile = uint64_t{1} << 61;
  std::vector<uint64_t> pages(end - first);
  const int map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  if (map < 0) return;
  const ssize_t read = pread(map, pages.data(), pages.size() * sizeof(uint64_t),
                             static_cast<off_t>(first * sizeof(uint64_t)));
  close(map);
  pages.resize(std::max<ssize_t>(read, 0) / sizeof(uint64_t));

  char* const start =
      static_cast<char*>(const_cast<void*>(data)) + (first * page - address);
  const auto of_file = [](uint64_t word) { return (word & kOfFile) != 0; };
  for (auto run = pages.begin(); run != pages.end();) {
    run = std::find_if(run, pages.end(), of_file);
    const auto stop = std::find_if_not(run, pages.end(), of_file);
    madvise(start + (run - pages.begin()) * page, (stop - run) * page,
            MADV_DONTNEED);
    run = stop;
  }
}

}  // namespace graft::tuned
