#include "graft/freezing/passes/pass_test.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(RemoveDropout, RemovesOnlyWhatIsInEvalMode) {
  const PassResult result =
      RunPass(FrozenPass::kRemoveDropout, R"(graph(%x: f32[2,4]) {
      %a = aten.neg(%x)
      %b = aten.alpha_dropout_(%a, 0.5, False)
      %y = aten.dropout(%b, 0.5, True)
      return %y })");
  EXPECT_THAT(result.calls, ElementsAre("aten.neg", "aten.dropout"));
  EXPECT_THAT(result.refusals, ElementsAre(HasSubstr("train mode")));
}

TEST(RemoveDetach, KeepsATensorThatIsReshapedApart) {
  EXPECT_THAT(RunPass(FrozenPass::kRemoveDetach, R"(graph(%x: f32[2,4]) {
      %d = aten.detach(%x)
      %y = aten.neg(%d)
      return %y })")
                  .calls,
              ElementsAre("aten.neg"));
  EXPECT_THAT(RunPass(FrozenPass::kRemoveDetach, R"(graph(%x: f32[2,4]) {
      %a = aten.neg(%x)
      %d = aten.detach(%a)
      %y = aten.t_(%d)
      return %a, %y })")
                  .refusals,
              ElementsAre(HasSubstr("reshaped in place")));
}

}  // namespace
}  // namespace graft
