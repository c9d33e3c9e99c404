#include "graft/freezing/passes/pass_test.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(FoldConstants, EvaluatesCallsOnWeights) {
  const PassResult result =
      RunPass(FrozenPass::kFoldConstants, R"(graph(%x: f32[2,4]) {
      %w: f32[4,3] = get_attr "w"
      %t = aten.t(%w)
      %u = aten.neg(%t)
      %y = aten.linear(%x, %u)
      return %y })");
  EXPECT_THAT(result.calls, ElementsAre("aten.linear"));
  EXPECT_EQ(result.fired, 2);
}

TEST(FoldConstants, LeavesWhatWouldSwellTheFile) {
  const PassResult result =
      RunPass(FrozenPass::kFoldConstants, R"(graph(%x: f32[512,512]) {
      %w: f32[512] = get_attr "w"
      %big = aten.repeat(%w, [512, 1])
      %y = aten.add.Tensor(%x, %big)
      return %y })");
  EXPECT_THAT(result.calls, ElementsAre("aten.repeat", "aten.add"));
  EXPECT_THAT(result.refusals, ElementsAre(HasSubstr("KiB to the file")));
}

}  // namespace
}  // namespace graft
