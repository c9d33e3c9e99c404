#include "absl/strings/string_view.h"
#include "graft/freezing/passes/pass_test.h"

namespace graft {
namespace {

using ::testing::ElementsAre;

constexpr absl::string_view kSiblings = R"(graph(%x: f32[2,4]) {
    %w: f32[3,4] = get_attr "w"
    %v: f32[5,4] = get_attr "v"
    %a: f32[2,3] = aten.linear(%x, %w)
    %b: f32[2,5] = aten.linear(%x, %v)
    %y = aten.relu(%a)
    %z = aten.view(%b, [-1])
    return %y, %z })";

TEST(ConcatLinear, CopiesOnlyTheSliceThatAViewReads) {
  EXPECT_THAT(RunPass(FrozenPass::kConcatLinear, kSiblings).calls,
              ElementsAre("aten.linear", "aten.slice", "aten.slice",
                          "aten.clone", "aten.relu", "aten.view"));
}

TEST(TransposeLinear, MakesMatrixProducts) {
  EXPECT_THAT(
      RunPass(FrozenPass::kTransposeLinear, kSiblings).calls,
      ElementsAre("aten.matmul", "aten.matmul", "aten.relu", "aten.view"));
}

}  // namespace
}  // namespace graft
