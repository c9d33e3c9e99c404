#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "graft/freezing/passes/pass_test.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string ConvolutionAndRelu(absl::string_view input) {
  return absl::StrCat("graph(%x: ", input, R"() {
      %w: f32[3,2,1,1] = get_attr "w"
      %c = aten.conv2d(%x, %w)
      %y = aten.relu(%c)
      return %y })");
}

TEST(FuseCudnn, FusesABatchAndRefusesASingleImage) {
  EXPECT_THAT(RunPass(FrozenPass::kFuseCudnnConvRelu,
                      ConvolutionAndRelu("f32[1,2,3,3]"))
                  .calls,
              ElementsAre("aten.cudnn_convolution_relu"));
  EXPECT_THAT(
      RunPass(FrozenPass::kFuseCudnnConvRelu, ConvolutionAndRelu("f32[2,3,3]"))
          .refusals,
      ElementsAre(HasSubstr("batched input")));
}

}  // namespace
}  // namespace graft
