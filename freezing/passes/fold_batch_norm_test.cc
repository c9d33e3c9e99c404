#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "graft/freezing/passes/pass_test.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// `layer` makes %c of %x and %w, with three elements along axis 1.
std::string Normalized(absl::string_view input, absl::string_view weight,
                       absl::string_view layer) {
  return absl::StrCat("graph(%x: ", input, ") { %w: ", weight,
                      R"( = get_attr "w" )", layer, R"(
      %mean: f32[3] = get_attr "mean"
      %var: f32[3] = get_attr "var"
      %y = aten.batch_norm(%c, None, None, %mean, %var, False, 0.1, 1e-5, False)
      return %y })");
}

TEST(FoldBatchNorm, FoldsIntoEachKindOfLayer) {
  EXPECT_THAT(RunPass(FrozenPass::kFoldConvBatchNorm,
                      Normalized("f32[1,2,4]", "f32[2,3,2]",
                                 "%c = aten.conv_transpose1d(%x, %w)"))
                  .calls,
              ElementsAre("aten.conv_transpose1d"));
  EXPECT_THAT(
      RunPass(
          FrozenPass::kFoldConvBatchNorm,
          Normalized(
              "f32[1,2,4]", "f32[3,2,3]",
              R"(%c: f32[1,3,4] = aten._convolution_mode(%x, %w, None, [1], "same", [1], 1))"))
          .calls,
      ElementsAre("aten._convolution_mode"));
  EXPECT_THAT(
      RunPass(FrozenPass::kFoldLinearBatchNorm,
              Normalized("f32[2,4]", "f32[3,4]", "%c = aten.linear(%x, %w)"))
          .calls,
      ElementsAre("aten.linear"));
}

TEST(FoldBatchNorm, RefusesAnAxisThatIsNotTheLayersChannels) {
  EXPECT_THAT(
      RunPass(FrozenPass::kFoldLinearBatchNorm,
              Normalized("f32[2,3,4]", "f32[3,4]", "%c = aten.linear(%x, %w)"))
          .refusals,
      ElementsAre(HasSubstr("another axis")));
}

}  // namespace
}  // namespace graft
