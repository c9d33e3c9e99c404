// Runs the matcher's corpus where the sanitizers can.

#include "graft/ir/text.h"

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "graft/conformance/corpus.h"
#include "graft/conformance/matcher/recorded_matches.h"
#include "graft/ir/testing.h"

namespace graft::conformance {
namespace {

TEST(MatcherCorpus, TheCasesInGraphTextPassWithoutLibTorch) {
  ASSERT_OK_AND_ASSIGN(const std::vector<Variant> variants,
                       ReadCases("conformance/matcher"));
  int checked = 0;
  for (const Variant& variant : variants) {
    SCOPED_TRACE(variant.name());
    if (variant.steps.size() != 1 || !variant.steps[0].HasExtension(match))
      continue;
    ASSERT_OK_AND_ASSIGN(const Recording recording, ReadRecording(variant));
    std::map<std::string, Datum> recorded;
    for (const NamedDatum& each : recording.observation())
      recorded[each.name()] = each.datum();
    // The rest are archives.
    if (!recorded["target"].has_text() || !recorded["pattern"].has_text())
      continue;
    ASSERT_OK_AND_ASSIGN(const Graph graph,
                         ParseGraph(recorded["target"].text()));
    ASSERT_OK_AND_ASSIGN(
        const Pattern pattern,
        Pattern::Parse(recorded["pattern"].text(), CoreSchemas(),
                       RecordedOptions(recorded["options"])));
    EXPECT_EQ(CheckRecordedMatches(variant.steps[0].GetExtension(match),
                                   recorded["options"], pattern, graph,
                                   recorded["matches"]),
              absl::OkStatus());
    ++checked;
  }
  EXPECT_GT(checked, 500);
}

}  // namespace
}  // namespace graft::conformance
