#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "graft/freezing/passes/pass_test.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string AfterConvolution(absl::string_view constant,
                             absl::string_view calls) {
  return absl::StrCat(R"(graph(%x: f32[1,2,3,3]) {
      %w: f32[3,2,1,1] = get_attr "w"
      %k: )",
                      constant, R"( = get_attr "k"
      %c: f32[1,3,3,3] = aten.conv2d(%x, %w) )",
                      calls, " return %y }");
}

TEST(FoldArithmetic, TakesInARunOfCallsOnEitherSide) {
  const PassResult shifted =
      RunPass(FrozenPass::kFoldConvAddOrSub,
              AfterConvolution("f32[3,1,1]",
                               "%a = aten.sub.Tensor(%k, %c, alpha=2) %y = "
                               "aten.add_.Tensor(%a, 1.5)"));
  EXPECT_THAT(shifted.calls, ElementsAre("aten.conv2d"));
  EXPECT_EQ(shifted.fired, 2);
  EXPECT_THAT(RunPass(FrozenPass::kFoldConvMulOrDiv,
                      AfterConvolution(
                          "f32[3,1,1]",
                          "%a = aten.div.Tensor(%c, %k) %y = aten.neg(%a)"))
                  .calls,
              ElementsAre("aten.conv2d"));
}

TEST(FoldArithmetic, LeavesTheCallsOfTheOtherPass) {
  EXPECT_THAT(
      RunPass(FrozenPass::kFoldConvAddOrSub,
              AfterConvolution(
                  "f32[3,1,1]",
                  "%a = aten.add.Tensor(%c, %k) %y = aten.mul.Tensor(%a, %k)"))
          .calls,
      ElementsAre("aten.conv2d", "aten.mul"));
}

TEST(FoldArithmetic, RefusesAConstantAlongAnotherAxis) {
  EXPECT_THAT(
      RunPass(FrozenPass::kFoldConvMulOrDiv,
              AfterConvolution("f32[3]", "%y = aten.mul.Tensor(%c, %k)"))
          .refusals,
      ElementsAre(HasSubstr("another axis")));
}

}  // namespace
}  // namespace graft
