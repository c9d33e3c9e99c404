#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "graft/conformance/corpus.h"
#include "graft/ir/testing.h"
#include "graft/model/io/mapped_file.h"

namespace graft::conformance {
namespace {

// Each concern's own test checks that its rows have cases.
TEST(LedgerTest, EachOriginalHasExactlyOneRow) {
  ASSERT_OK_AND_ASSIGN(const std::string text,
                       ReadFile("conformance/originals.txt"));
  const std::vector<std::string> originals = absl::StrSplit(
      text, '\n',
      [](absl::string_view line) { return line.starts_with("test_"); });
  ASSERT_EQ(originals.size(), 109);

  std::vector<std::string> rows;
  for (const auto& entry : std::filesystem::directory_iterator("conformance")) {
    if (!entry.is_directory()) continue;
    ASSERT_OK_AND_ASSIGN(const Ledger ledger, ReadLedger(entry.path()));
    for (const Ledger::Row& row : ledger.row()) rows.push_back(row.test());
  }
  EXPECT_THAT(rows, testing::UnorderedElementsAreArray(originals));
}

}  // namespace
}  // namespace graft::conformance
