// Replays tools/fuzz/inputs/TARGET: the seeds, and each input that once broke a
// parser. A file's name starts with the verdict that it must get.

#include "graft/tools/fuzz/targets.h"

#include <filesystem>
#include <string>

#include "graft/ir/testing.h"
#include "graft/model/io/mapped_file.h"

namespace graft {
namespace {

TEST(FuzzTargetsTest, EachKeptInputGetsItsVerdict) {
  int replayed = 0;
  for (const FuzzTarget& target : FuzzTargets()) {
    const auto folder =
        std::filesystem::path("tools/fuzz/inputs") / target.name;
    if (!std::filesystem::exists(folder)) continue;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      ASSERT_OK_AND_ASSIGN(const std::string input, ReadFile(entry.path()));
      EXPECT_EQ(target.run(input),
                entry.path().filename().string().starts_with("accepted"))
          << entry.path();
      ++replayed;
    }
  }
  EXPECT_GT(replayed, 0);
}

}  // namespace
}  // namespace graft
