// Replacements that need LibTorch: folded weights, mended strides, and declared
// operators.

#include <ATen/ops/relu.h>
#include <torch/library.h>

#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/conformance/rewriter/rule_test.h"
#include "graft/matcher/testing.h"
#include "graft/model/declared_operators.h"
#include "graft/model/model_file.h"

namespace graft {
namespace {

using ::testing::HasSubstr;

using Replacements = RuleTest;

constexpr absl::string_view kScaledConvolution = R"(graph(%x: f32[1,2,6]) {
    %w: f32[3,2,3] = get_attr "w"
    %c: f32[1,3,3] = aten.conv1d(%x, %w, stride=[2], padding=[1])
    %y: f32[1,3,3] = aten.mul(%c, 0.3)
    return %y })";

std::string FoldScale(absl::string_view clause) {
  return absl::StrCat(R"(graft rules 2
      rule fold_scale {
        family conv = aten.conv1d, aten.conv2d
        match (%x, %w, %by) {
          %c = conv(%x, %w, None)  %y = aten.mul(%c, %by)  return %y
        }
        replace (%x, %w, %by) {
          %half = operator.truediv(%by, 2)
          %a = aten.mul(%w, %half)  %scaled = aten.mul(%a, 2)
          %y = conv(%x, %scaled)
          return %y
        })",
                      clause, "}");
}

TEST_F(Replacements, FoldWeightsAndLiteralsIntoTheOperatorThatWasMatched) {
  Make(kScaledConvolution);
  Apply(FoldScale(""));
  ExpectSameResults();
  EXPECT_EQ(Calls("aten.conv1d.default"), 1);
  EXPECT_EQ(model_->graph().num_nodes(), 4) << PrintGraph(model_->graph());
}

TEST_F(Replacements, KeepWeightsIfAsked) {
  Make(kScaledConvolution);
  Apply(FoldScale("keep_weights"));
  ExpectSameResults();
  EXPECT_EQ(Calls("aten.mul.Tensor"), 2);
}

TEST_F(Replacements, DoNotFoldAWeightThatIsWritten) {
  Make(R"(graph(%x: f32[1,2,6]) {
      %w: f32[3,2,3] = get_attr "w"
      %c: f32[1,3,4] = aten.conv1d(%x, %w)
      %y: f32[1,3,4] = aten.mul(%c, 0.3)
      aten.add_(%w, 1)
      return %y })");
  Apply(FoldScale(""));
  ExpectSameResults();
  EXPECT_EQ(Calls("aten.mul.Tensor"), 2);
}

TEST_F(Replacements, TestTheValuesOfWeights) {
  for (const auto& [condition, fires] :
       {std::pair("where min(%w) < 0, max(%w) < 9", 1),
        {"where min(%w) > 0", 0}}) {
    Make(kScaledConvolution);
    Apply(FoldScale(condition));
    EXPECT_EQ(report_.total_fired(), fires) << condition;
  }
}

TEST_F(Replacements, TestStrides) {
  Make(R"(graph(%x: f32[2,3]) {
      %a: f32[2,3] = aten.neg(%x)  %b: f32[2,3] = aten.contiguous(%a)
      %t: f32[3,2] = aten.t(%b)  %c: f32[3,2] = aten.neg(%t)
      %d: f32[3,2] = aten.contiguous(%c)  %e: f32[3,2] = aten.relu(%d)
      return %e })");
  Apply(R"(graft rules 2
      rule idle {
        match (%x) { %y = aten.contiguous(%x)  return %y }
        where contiguous(%x), stride(%x) == [3, 1]
        replace (%x) { return %x }
      })");
  EXPECT_EQ(report_.total_fired(), 1);
  EXPECT_EQ(model_->graph().FindValue("b"), nullptr);
}

constexpr absl::string_view kTransposedRelu = R"(graft rules 2
    rule transposed {
      match (%x) { %y = aten.relu(%x)  return %y }
      replace (%x) {
        %t = aten.t(%x)  %c = aten.clone(%t, memory_format=memory_format("contiguous_format"))
        %r = aten.clamp_min(%c, 0)  %y = aten.t(%r)
        return %y
      }
    })";

TEST_F(Replacements, GetTheStridesThatALaterCallNeeds) {
  std::string far;
  for (int i = 0; i < 40; ++i) {
    absl::StrAppend(&far, "%n", i + 1, ": f32[2,3] = aten.neg(%n", i, ") ");
  }
  for (const std::string& later : std::vector<std::string>{
           "%y = aten.view(%n0, [6])", "%y = aten.as_strided(%n0, [2], [1])",
           far + "%y = aten.view(%n40, [6])"}) {
    Make(absl::StrCat("graph(%x: f32[2,3]) { %n0: f32[2,3] = aten.relu(%x) ",
                      later, " return %y }"));
    Apply(kTransposedRelu);
    EXPECT_EQ(report_.total_fired(), 1);
    EXPECT_EQ(Calls("aten.contiguous.default"), 1);
    ExpectSameResults();
  }
}

TEST_F(Replacements, GetBackStridesThatWereNotContiguous) {
  Make(R"(graph(%x: f32[3,2]) {
      %t: f32[2,3] = aten.t(%x)  %r: f32[2,3] = aten.relu(%t)
      %back: f32[3,2] = aten.t(%r)  %y: f32[6] = aten.view(%back, [6])
      return %y })");
  Apply(R"(graft rules 2
      rule packed {
        match (%x) { %y = aten.relu(%x)  return %y }
        replace (%x) { %c = aten.contiguous(%x)  %y = aten.clamp_min(%c, 0)  return %y }
      })");
  EXPECT_EQ(report_.total_fired(), 1);
  ExpectSameResults();
}

TEST_F(Replacements, AreNotCopiedWithoutNeed) {
  Make("graph(%x: f32[2,3]) { %y: f32[2,3] = aten.relu(%x)  return %y }");
  Apply(kTransposedRelu);
  EXPECT_EQ(Calls("aten.contiguous.default"), 0);
}

// Replaces relu by the operator `name`, and negates the result twice.
std::string UseOperator(absl::string_view name) {
  return absl::StrCat(R"(graft rules 2
      operator "replacements::)",
                      name, R"x((Tensor x, float by=1.) -> Tensor"
        like (%x, %by) { return %x }
      rule use {
        match (%x) { %y = aten.relu(%x)  return %y }
        replace (%x) {
          %inner = replacements.)x",
                      name, R"((%x)
          %n = aten.neg(%inner)  %y = aten.neg(%n)
          return %y
        }
      })");
}

constexpr absl::string_view kRelus = R"(graph(%x: f32[4]) {
    %w: f32[4] = get_attr "w"
    %a: f32[4] = aten.relu(%x) @"act"  %b: f32[4] = aten.relu(%w)
    %y: f32[4] = aten.add(%a, %b)
    return %y })";

at::Tensor Relu(const at::Tensor& x, double) { return at::relu(x); }

TEST_F(Replacements, CallADeclaredOperatorThatHasNoKernel) {
  Make(kRelus);
  Apply(UseOperator("absent"));
  EXPECT_EQ(model_->graph().FindValue("inner")->type().ToString(), "f32[4]");
  const std::string path = testing::TempDir() + "/declared.pt2";
  ASSERT_OK(SaveModel(*model_, path));
  ASSERT_OK_AND_ASSIGN(model_, LoadModel(path));
  EXPECT_EQ(Calls("replacements.absent.default"), 2);
  EXPECT_THAT(
      CheckKernels(*model_),
      FailsWith(HasSubstr("layer act: the declared operator "
                          "replacements.absent.default has no kernel")));
}

TEST_F(Replacements, FoldADeclaredOperatorThatHasAKernel) {
  auto library = MAKE_TORCH_LIBRARY(replacements);
  library.def("present(Tensor x, float by=1.) -> Tensor", Relu);
  Make(kRelus);
  Apply(UseOperator("present"));
  EXPECT_EQ(Calls("replacements.present.default"), 1);
  EXPECT_OK(CheckKernels(*model_));
  ExpectSameResults();
}

TEST_F(Replacements, ReportAKernelOfAnotherOverloadOrSignature) {
  for (const auto& [name, schema, why] :
       {std::tuple("a", "a.fast(Tensor x, float by=1.) -> Tensor",
                   "has replacements::a.fast"),
        {"b", "b(Tensor x, int by) -> Tensor",
         "has replacements::b(Tensor x, int by)"},
        {"c", "c(Tensor x, float by=1.) -> Tensor", "not for the CPU"}}) {
    Make(kRelus);
    Apply(UseOperator(name));
    auto library = MAKE_TORCH_LIBRARY(replacements);
    library.def(schema);
    EXPECT_THAT(CheckKernels(*model_), FailsWith(HasSubstr(why)));
  }
}

}  // namespace
}  // namespace graft
