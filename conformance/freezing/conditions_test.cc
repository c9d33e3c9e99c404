// The conditions of the folds that only an unusual or a broken graph meets.
// Those that PyTorch can export are in cases/hazards.textproto.

#include <ATen/Context.h>
#include <ATen/ops/_neg_view.h>
#include <ATen/ops/full.h>
#include <ATen/ops/quantize_per_tensor.h>
#include <ATen/ops/rand.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "graft/freezing/freeze.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/runtime/agreement.h"

namespace graft {
namespace {

std::map<std::string, at::Tensor> Constants() {
  at::manual_seed(0);
  return {
      {"w", at::rand({4, 4, 1, 1})},
      {"vector", at::rand({4})},
      {"per_channel", at::rand({1, 4, 1, 1})},
      {"matrix", at::rand({4, 4})},
      {"wide", at::rand({4, 5})},
      {"cube", at::rand({4, 4, 4})},
      {"doubles", at::rand({4, 4}, at::kDouble)},
      {"huge", at::full({4}, 1e30)},
      {"scalar", at::rand({})},
      {"complex", at::rand({4}, at::kComplexFloat)},
      {"integers", at::full({4}, 1, at::kChar)},
      {"negated", at::_neg_view(at::rand({4, 4, 1, 1}))},
      {"empty", at::rand({0, 4, 1, 1})},
      {"meta", at::rand({4, 4, 1, 1}).to(at::kMeta)},
      {"sparse", at::rand({4, 4, 1, 1}).to_sparse()},
      {"sparse_factor", at::rand({4, 1, 1}).to_sparse()},
      {"quantized",
       at::quantize_per_tensor(at::rand({4, 1, 1}), 0.1, 0, at::kQInt8)},
  };
}

// `body` may read the image %x, the tensor %any, and each of Constants().
Model Build(absl::string_view body) {
  const std::map<std::string, at::Tensor> constants = Constants();
  std::string text = "graph(%x: f32[2,4,4,4], %any: tensor) {\n";
  for (const auto& [name, tensor] : constants) {
    if (!absl::StrContains(body, "%" + name)) continue;
    absl::StrAppend(&text, "%", name, " = get_attr \"", name, "\"\n");
  }
  Graph graph =
      ParseGraph(absl::StrCat(text, body, "}"), DispatcherSchemas()).value();
  for (const auto& [name, tensor] : constants) {
    if (const Value* value = graph.FindValue(name)) {
      graph.SetAttribute(value->node(), {.payload = MakePayload(tensor)});
    }
  }
  return Model(std::move(graph));
}

int64_t Calls(const Model& model, absl::string_view op) {
  return std::ranges::count(model.graph().AllNodes(), op, &Node::op);
}

struct Declined {
  std::string name;
  std::string op;  // Whose calls must stay as many as they are.
  std::string body;
};

// A call on constants, with a reader that is not one.
Declined Evaluation(std::string name, std::string op, absl::string_view call) {
  return {std::move(name), std::move(op),
          absl::StrCat("%c = ", call, " %y = aten.mul(%x, %c) return %y")};
}

Declined Halved(std::string name, absl::string_view layer) {
  return {std::move(name), "aten.mul",
          absl::StrCat("%c = ", layer, " %y = aten.mul(%c, 0.5) return %y")};
}

Declined Scaled(std::string name, absl::string_view factor) {
  return {std::move(name), "aten.mul",
          absl::StrCat("%c = aten.conv2d(%x, %w) %y = aten.mul(%c, ", factor,
                       ") return %y")};
}

Declined Linears(std::string name, absl::string_view second_weight) {
  return {std::move(name), "aten.linear",
          absl::StrCat("%a = aten.linear(%x, %matrix) %b = aten.linear(%x, ",
                       second_weight, ") return %a, %b")};
}

std::vector<Declined> AllDeclined() {
  return {
      Halved("SparseWeight", "aten.conv2d(%x, %sparse)"),
      Halved("WeightWithoutData", "aten.conv2d(%x, %meta)"),
      Halved("EmptyWeight", "aten.conv2d(%x, %empty)"),
      Halved("NoGroups", "aten.conv_transpose2d.input(%x, %w, groups=0)"),
      Halved("UnevenGroups", "aten.conv_transpose2d.input(%x, %w, groups=3)"),
      Halved("NumberAsInput", "aten.conv2d(1.0, %w)"),
      Scaled("SparseFactor", "%sparse_factor"),
      Scaled("QuantizedFactor", "%quantized"),
      Scaled("ComplexFactor", "complex(0.0, 1.0)"),
      {"OverflowingBias", "aten.mul",
       "%c = aten.conv2d(%x, %w, %huge) %y = aten.mul(%c, 1e20) return %y"},
      Linears("LinearsOfTwoDtypes", "%doubles"),
      Linears("LinearsOfTwoWidths", "%wide"),
      Linears("LinearOfRankThree", "%cube"),

      // Only TorchScript can save a guard.
      {"BatchNormOfUnknownRank", "prim.If",
       R"(%c = aten.conv2d(%any, %w)
          %y = aten.batch_norm(%c, None, None, %vector, %vector, False, 0.1, 1e-5, False)
          return %y)"},
      {"FactorOfUnknownRank", "prim.If",
       "%c = aten.conv2d(%any, %w) %y = aten.mul(%c, %per_channel) return %y"},
      {"ReluOfUnknownRank", "prim.If",
       "%c = aten.conv2d(%any, %w) %y = aten.relu(%c) return %y"},

      Evaluation("StateOfTheMachine", "aten._nnpack_available",
                 "aten._nnpack_available.default()"),
      Evaluation(
          "DtypeOfTheDevice", "aten._autocast_to_reduced_precision",
          "aten._autocast_to_reduced_precision(%w, True, True, f16, bf16)"),
      Evaluation("StateOfAutograd", "prim.requires_grad",
                 "prim.requires_grad(%w)"),
      Evaluation("Device", "prim.is_cuda", "prim.is_cuda(%w)"),
      Evaluation("DequantizedTensor", "aten.dequantize",
                 "aten.dequantize.self(%quantized)"),
      Evaluation("DequantizedIntegers",
                 "quantized_decomposed.dequantize_per_tensor",
                 "quantized_decomposed.dequantize_per_tensor(%integers, 0.5, "
                 "0, -128, 127, i8)"),
      Evaluation("ResultWithoutData", "aten._to_copy",
                 R"(aten._to_copy(%w, device=device("meta")))"),
      Evaluation("SparseResult", "aten.to_sparse", "aten.to_sparse(%w)"),
      Evaluation("QuantizedResult", "aten.quantize_per_tensor",
                 "aten.quantize_per_tensor(%w, 0.1, 0, qi8)"),
      Evaluation(
          "NestedResult", "aten._nested_tensor_from_tensor_list",
          "aten._nested_tensor_from_tensor_list.default([%matrix, %wide])"),
      Evaluation("ConjugatedResult", "aten._conj", "aten._conj(%complex)"),
      Evaluation("NegatedResult", "aten._neg_view", "aten._neg_view(%w)"),
      Evaluation("ZerosWithoutData", "aten._efficientzerotensor",
                 "aten._efficientzerotensor.default([2])"),
      Evaluation("NoneAsResult", "operator.getitem",
                 "operator.getitem([None], 0)"),
      Evaluation("EmptyListAsResult", "aten.size", "aten.size(%scalar)"),
      Evaluation("FailingCall", "aten.mm", "aten.mm(%wide, %wide)"),
      {"Printing", "prim.Print", R"(prim.Print("") return %x)"},

      {"AmbiguousCondition", "higher_order.cond",
       "%y = higher_order.cond(%vector) { return %x } { return %any } return "
       "%y"},
      {"BranchWithParameters", "prim.If",
       "%y = prim.If(True) { (%a) return %a } { return %x } return %y"},
      {"BranchWithoutResult", "prim.If",
       "%y = prim.If(True) { return } { return %x } return %y"},
      {"BranchGivesWrittenLiteral", "prim.If",
       R"(%sizes: list = prim.If(True) { return [2] } { return [4] }
          %same = aten.append.t(%sizes, -1)
          %y = aten.view(%x, %sizes)
          return %y)"},
  };
}

using DeclinedTest = testing::TestWithParam<Declined>;

TEST_P(DeclinedTest, TheCallsStay) {
  const auto& [name, op, body] = GetParam();
  Model model = Build(body);
  const int64_t before = Calls(model, op);
  ASSERT_OK(Freeze(model, {.folds = {.target = Target::kCuda}}));
  EXPECT_EQ(Calls(model, op), before) << PrintGraph(model.graph());
}

INSTANTIATE_TEST_SUITE_P(, DeclinedTest, testing::ValuesIn(AllDeclined()),
                         [](const auto& declined) {
                           return declined.param.name;
                         });

TEST(ConditionsTest, ALazilyNegatedWeightKeepsItsSign) {
  constexpr absl::string_view kBody =
      "%c = aten.conv2d(%x, %negated) %y = aten.mul(%c, 0.5) return %y";
  Model model = Build(kBody);
  ASSERT_OK(Freeze(model));
  EXPECT_EQ(Calls(model, "aten.mul"), 0);
  const at::Tensor x = at::rand({2, 4, 4, 4});
  ASSERT_OK_AND_ASSIGN(const Agreement agreement,
                       CompareModels(Build(kBody), model, {x, x}));
  EXPECT_EQ(agreement.mismatch, "");
}

TEST(ConditionsTest, ALongChainIsFoldedAtOnceAndRoundedOnce) {
  constexpr int kLength = 2000;
  std::string body = "%y0 = aten.conv2d(%x, %w)\n";
  double scale = 1;
  for (int i = 1; i <= kLength; ++i, scale *= 1.001F) {
    absl::StrAppend(&body, "%s", i, " = aten.mul(%y", i - 1, ", 1.001) %y", i,
                    " = aten.add(%s", i, ", 0.01)\n");
  }
  Model model = Build(absl::StrCat(body, "return %y", kLength));
  ASSERT_OK_AND_ASSIGN(FoldReport report, Freeze(model));
  EXPECT_EQ(report.fired["fold_conv_mul_or_div"], kLength);
  EXPECT_EQ(report.fired["fold_conv_add_or_sub"], kLength);
  const Node& conv = *model.graph().outputs()[0].value()->node();
  EXPECT_TRUE(
      AttributeValue(*conv.arg("weight").value())
          ->toTensor()
          .equal(Constants()["w"].to(at::kDouble).mul(scale).to(at::kFloat)));
}

TEST(ConditionsTest, TheInnermostAutocastRegionDecides) {
  for (const auto& [outer, inner] :
       {std::pair("True", "False"), std::pair("False", "True")}) {
    Model model = Build(absl::Substitute(
        R"(%a = higher_order.wrap_with_autocast("cpu", bf16, $0, True) {
             %b = higher_order.wrap_with_autocast("cpu", bf16, $1, True) {
               %c = aten.conv2d(%x, %w)
               %y = aten.mul(%c, 0.5)
               return %y
             }
             return %b
           }
           return %a)",
        outer, inner));
    ASSERT_OK(Freeze(model));
    EXPECT_EQ(Calls(model, "aten.mul"), std::string(inner) == "True" ? 1 : 0);
  }
}

TEST(ConditionsTest, AReturnedConstantMayComeBackAsAWrittenInput) {
  Model model = Build(R"(%written = aten.add_(%any, 1)
                         %twice = aten.mul(%vector, 2)
                         %y = aten.add(%x, %twice)
                         return %y, %vector)");
  Node* vector = model.graph().FindValue("vector")->node();
  model.graph().SetAttribute(
      vector, {Attribute::Role::kConstant, vector->attribute().payload});
  ASSERT_OK(Freeze(model));
  EXPECT_EQ(Calls(model, "aten.mul"), 1);
}

TEST(ConditionsTest, CudnnAddsNoNumber) {
  Model model = Build(R"(%c: f32[2,4,4,4] = aten.conv2d(%x, %w)
                         %sum = aten.add(%c, 1)
                         %y = aten.relu(%sum)
                         return %y)");
  ASSERT_OK(Freeze(model, {.fold = false}));
  ASSERT_OK(RunFrozenPass(FrozenPass::kFuseCudnnConvRelu, model));
  EXPECT_EQ(Calls(model, "aten.relu"), 1);
}

TEST(ConditionsTest, WhatIsWrittenOrReturnedStaysState) {
  Model model = Build(R"(%written = aten.add_(%vector, 1)
                         %y = aten.conv2d(%x, %w)
                         return %y, %matrix)");
  ASSERT_OK(Freeze(model));
  const auto role = [&](absl::string_view name) {
    return model.graph().NodesWithTarget(name).front()->attribute().role;
  };
  EXPECT_EQ(role("w"), Attribute::Role::kConstant);
  EXPECT_EQ(role("vector"), Attribute::Role::kParameter);
  EXPECT_EQ(role("matrix"), Attribute::Role::kParameter);
}

}  // namespace
}  // namespace graft
