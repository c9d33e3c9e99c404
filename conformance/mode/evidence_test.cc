// Evidence of the mode that fixtures lack, since they hold no stack traces.

#include <string>

#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/rewriter/mode.h"

namespace graft {
namespace {

absl::Status SwitchDropoutFrom(const std::string& line) {
  Graph graph =
      ParseGraph("graph(%x) { %y = aten.dropout(%x, 0.5, True)  return %y }")
          .value();
  graph.FindValue("y")->node()->metadata()["stack_trace"] =
      "File \"net.py\", line 7, in forward\n    " + line;
  return SetMode(Mode::kEval, graph, {.ask = true}).status();
}

TEST(EvidenceTest, ALineThatPassesTheModulesFlagFollowsIt) {
  EXPECT_OK(SwitchDropoutFrom("x = F.dropout(x, 0.5, self.training)"));
  for (const char* line : {"x = F.dropout(x, 0.5, training=True)",
                           "x = F.dropout(x)  # whatever self.training is",
                           "x = F.dropout(x, 0.5, not self.training)"}) {
    EXPECT_EQ(SwitchDropoutFrom(line).code(),
              absl::StatusCode::kFailedPrecondition)
        << line;
  }
}

TEST(EvidenceTest, AnUnknownLayerCannotBeKept) {
  Graph graph = ParseGraph("graph(%x) { return %x }").value();
  EXPECT_EQ(SetMode(Mode::kEval, graph, {.keep = {"head"}}).status().code(),
            absl::StatusCode::kNotFound);
}

}  // namespace
}  // namespace graft
