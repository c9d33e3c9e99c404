#include "graft/workflows/timeline.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/testing.h"
#include "graft/model/io/json.h"

namespace graft {
namespace {

TEST(PlanToChromeTrace, PutsEachSpanOnItsThreadInMicroseconds) {
  const Plan plan = {
      .steps = {{.kernel = "matmul", .layers = {"f\"c\xff"}},
                {.kernel = "reorder"}},
      .timeline = {{0, 0, 0.5, 2}, {0, 1, 0.75, 1}, {1, 0, 2.5, 0.25}}};
  ASSERT_OK_AND_ASSIGN(const Json trace, ParseJson(PlanToChromeTrace(plan)));
  std::vector<std::string> lines;
  for (const Json& event : trace["traceEvents"]) {
    lines.push_back(absl::StrCat(
        Integer(event["tid"]), " ",
        event["ph"] == "M"
            ? Text(event["args"]["name"])
            : absl::StrCat(Text(event["name"]), " ", event["ts"].get<double>(),
                           "+", event["dur"].get<double>())));
  }
  EXPECT_THAT(lines, ::testing::IsSupersetOf(
                         {"1 caller", "2 worker 1", "1 f\"c\uFFFD 500+2000",
                          "2 f\"c\uFFFD 750+1000", "1 reorder 2500+250"}));
}

}  // namespace
}  // namespace graft
