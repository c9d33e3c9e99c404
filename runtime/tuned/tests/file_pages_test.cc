#include "graft/runtime/tuned/lowering/file_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <string>

#include "graft/ir/testing.h"

namespace graft::tuned {
namespace {

TEST(ReleaseFilePagesTest, KeepsWhatWasWrittenAndWhatHasNoFile) {
  const size_t bytes = 8 * sysconf(_SC_PAGESIZE);
  std::string expected(bytes, 'f');
  std::FILE* file = std::tmpfile();
  ASSERT_EQ(write(fileno(file), expected.data(), bytes), bytes);
  auto* mapped = static_cast<char*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE, fileno(file), 0));
  ASSERT_NE(mapped, MAP_FAILED);
  mapped[bytes / 2] = expected[bytes / 2] = 'w';
  const std::string heap(mapped, bytes);

  ReleaseFilePages(mapped, bytes);
  ReleaseFilePages(heap.data(), bytes);
  EXPECT_EQ(std::string(mapped, bytes), expected);
  EXPECT_EQ(heap, expected);
  munmap(mapped, bytes);
  std::fclose(file);
}

}  // namespace
}  // namespace graft::tuned
