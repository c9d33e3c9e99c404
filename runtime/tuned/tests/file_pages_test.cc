#include "graft/runtime/tuned/lowering/file_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "graft/ir/testing.h"

namespace graft::tuned {
namespace {

// The kibibytes of the mapping at `start` that count towards this process's
// memory.
int64_t ResidentKibibytes(const void* start) {
  std::ifstream maps("/proc/self/smaps");
  const std::string heading = absl::StrCat(absl::Hex(start), "-");
  bool inside = false;
  for (std::string word; maps >> word;) {
    inside = inside || word.starts_with(heading);
    if (int64_t size = 0; inside && word == "Rss:" && maps >> size) return size;
  }
  return -1;
}

TEST(ReleaseFilePagesTest, GivesBackWhatTheFileStillHolds) {
  const std::string content(1 << 20, 'f');
  std::FILE* file = std::tmpfile();
  ASSERT_EQ(write(fileno(file), content.data(), content.size()),
            content.size());
  void* mapped =
      mmap(nullptr, content.size(), PROT_READ, MAP_PRIVATE, fileno(file), 0);
  ASSERT_NE(mapped, MAP_FAILED);
  const std::string_view view(static_cast<char*>(mapped), content.size());
  EXPECT_TRUE(view == content);
  EXPECT_EQ(ResidentKibibytes(mapped), 1024);

  ReleaseFilePages(mapped, content.size());
  EXPECT_EQ(ResidentKibibytes(mapped), 0);
  EXPECT_TRUE(view == content);
  munmap(mapped, content.size());
  std::fclose(file);
}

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
