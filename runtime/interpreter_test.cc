#include "graft/runtime/interpreter.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <limits>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "graft/ir/core_schemas_text.h"
#include "graft/ir/status.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/runtime/agreement.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Model ModelOf(absl::string_view text,
              const std::map<std::string, at::Tensor>& state = {}) {
  Graph graph = ParseGraph(text, DispatcherSchemas()).value();
  for (const auto& [name, tensor] : state) {
    for (Node* node : graph.NodesWithTarget(name)) {
      graph.SetAttribute(node, {Attribute::Role::kBuffer, MakePayload(tensor)});
    }
  }
  return Model(std::move(graph));
}

absl::StatusOr<Values> Call(const Model& model, Values inputs = {}) {
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(model));
  return interpreter.Run(std::move(inputs));
}

std::vector<double> Elements(const c10::IValue& value) {
  const at::Tensor flat = value.toTensor().to(at::kDouble).contiguous();
  return {flat.data_ptr<double>(), flat.data_ptr<double>() + flat.numel()};
}

// The literal that `expression` gives, or its error.
std::string Evaluate(absl::string_view expression) {
  const absl::StatusOr<Values> result = Call(
      ModelOf(absl::StrCat("graph() { %r = ", expression, " return %r }")));
  return result.ok() ? ToLiteral(result->front())->ToString()
                     : std::string(result.status().message());
}

TEST(Schemas, TheBuiltInOnesAreTheDispatchers) {
  int compared = 0;
  for (absl::string_view line : absl::StrSplit(kCoreSchemasText, '\n')) {
    if (!absl::StartsWith(line, "aten::")) continue;
    ASSERT_OK_AND_ASSIGN(const Schema named,
                         ParseSchema(line.substr(0, line.find('#'))));
    SCOPED_TRACE(line);
    const Schema& ours = *CoreSchemas().Find(named.target);
    const Schema* theirs = DispatcherSchemas().Find(named.target);
    ASSERT_NE(theirs, nullptr);
    EXPECT_TRUE(ours.traits == theirs->traits);
    ASSERT_EQ(ours.parameters.size(), theirs->parameters.size());
    for (size_t i = 0; i < ours.parameters.size(); ++i) {
      const auto fields = [](const Schema::Slot& slot) {
        return std::tie(slot.name, slot.type, slot.default_value,
                        slot.alias_sets, slot.written);
      };
      EXPECT_TRUE(fields(ours.parameters[i]) == fields(theirs->parameters[i]))
          << i;
    }
    ++compared;
  }
  EXPECT_GT(compared, 200);
}

TEST(Interpreter, NumbersFollowPython) {
  EXPECT_EQ(Evaluate("operator.floordiv(-7, 2)"), "-4");
  EXPECT_EQ(Evaluate("operator.floordiv(7.5, -2)"), "-4.0");
  EXPECT_EQ(Evaluate("operator.mod(-7, 2)"), "1");
  EXPECT_EQ(Evaluate("operator.mod(7.5, -2)"), "-0.5");
  EXPECT_EQ(Evaluate("operator.truediv(1, 2)"), "0.5");
  EXPECT_EQ(Evaluate("operator.pow(-3, 3)"), "-27");
  EXPECT_EQ(Evaluate("operator.pow(2, -1)"), "0.5");
  EXPECT_EQ(Evaluate("operator.and_(True, False)"), "False");
  EXPECT_EQ(Evaluate("operator.rshift(-5, 1)"), "-3");
  EXPECT_EQ(Evaluate("torch.sym_max(3, 2.5)"), "3.0");
  EXPECT_EQ(Evaluate("math.trunc(-2.7)"), "-2");
  EXPECT_EQ(Evaluate("operator.lt(9007199254740992.0, 9007199254740993)"),
            "True");
  EXPECT_THAT(Evaluate("operator.mod(1, 0)"), HasSubstr("division by zero"));
  EXPECT_THAT(Evaluate("operator.pow(2, 64)"), HasSubstr("64 bits"));
}

TEST(Interpreter, AnIntegerMayFillAllOfUInt64) {
  ASSERT_OK_AND_ASSIGN(
      const Values outputs,
      Call(ModelOf("graph() { %r = operator.lshift(3, 62)  return %r }")));
  EXPECT_EQ(DeepCopy(outputs)[0].toUInt(), uint64_t{3} << 62);
}

TEST(Interpreter, ANumberPromotesAsANumber) {
  ASSERT_OK_AND_ASSIGN(
      const Values outputs,
      Call(ModelOf("graph(%x) { %y = aten.add(%x, 2.5)  return %y }"),
           {at::ones({1}, at::kInt)}));
  EXPECT_EQ(outputs[0].toTensor().scalar_type(), at::kFloat);
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(3.5));
}

TEST(Interpreter, RunsControlFlow) {
  ASSERT_OK_AND_ASSIGN(const Values outputs,
                       Call(ModelOf(R"(graph(%x, %zero) {
    %doubled = prim.Loop(3, True, %x) { (%i: int, %a)
      %b = aten.mul(%a, 2)
      %more = operator.lt(%i, 1)
      return %more, %b
    }
    %last, %before = higher_order.scan([%zero], [%x]) { (%total, %item)
      %next = aten.add(%total, %item)
      return %next, %total
    }
    %products = higher_order.associative_scan([%x]) { (%l, %r)
      %p = aten.mul(%l, %r)
      return %p
    }
    %counted = higher_order.while_loop([%zero]) { (%n)
      %go = aten.lt(%n, %last)
      return %go
    } { (%m)
      %up = aten.add(%m, 4)
      return %up
    }
    return %doubled, %before, %products, %counted
  })"),
                            {at::arange(1, 4), at::zeros({})}));
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(4, 8, 12));
  EXPECT_THAT(Elements(outputs[1]), ElementsAre(0, 1, 3));
  EXPECT_THAT(Elements(outputs[2]), ElementsAre(1, 2, 6));
  EXPECT_THAT(Elements(outputs[3]), ElementsAre(8));
}

TEST(Interpreter, QuantizesHalfToEvenAndSaturates) {
  ASSERT_OK_AND_ASSIGN(const Values outputs,
                       Call(ModelOf(R"(graph(%x) {
    %q = quantized_decomposed.quantize_per_tensor(%x, 0.5, 10, 0, 255, u8)
    %y = quantized_decomposed.dequantize_per_tensor(%q, 0.5, 10, 0, 255, u8)
    return %q, %y
  })"),
                            {at::tensor({0.25F, 0.75F, -100.0F, 1000.0F})}));
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(10, 12, 0, 255));
  EXPECT_THAT(Elements(outputs[1]), ElementsAre(0, 1, -5, 122.5));
}

TEST(Interpreter, AScaleIsNotRoundedToTheOutputsDtype) {
  ASSERT_OK_AND_ASSIGN(const Values outputs,
                       Call(ModelOf(R"(graph(%q) {
    %y = quantized_decomposed.dequantize_per_tensor(
        %q, 1e-7, 0, -32768, 32767, i16, out_dtype=f16)
    return %y
  })"),
                            {at::tensor({30000}).to(at::kShort)}));
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(c10::Half(0.003F)));
}

TEST(Interpreter, FakeQuantizesEachChannel) {
  ASSERT_OK_AND_ASSIGN(
      const Values outputs,
      Call(ModelOf(R"(graph(%x, %scales, %zeros) {
    %y = quantized_decomposed.fake_quant_per_channel(%x, %scales, %zeros, 1, 0, 7)
    return %y
  })"),
           {at::tensor({0.75F, 0.75F, -9.0F, 99.0F}).view({2, 2}),
            at::tensor({0.5, 2.0}), at::tensor({1, 3})}));
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(1, 0, -0.5, 8));
}

TEST(Interpreter, WhatOnlyPythonRunsNeedsDecomposing) {
  for (const char* call : {"torch._functorch.predispatch._add_batch_dim(1)",
                           "torchao.dequantize_affine.default(1)"}) {
    EXPECT_THAT(Evaluate(call), HasSubstr("run_decompositions()"));
  }
}

TEST(Interpreter, ErrorsNameTheLayerOrTheInput) {
  const auto error = [](absl::string_view text, Values inputs) {
    return std::string(
        Call(ModelOf(text), std::move(inputs)).status().message());
  };
  EXPECT_THAT(error(R"(graph() { my.op.default() @"head"  return })", {}),
              HasSubstr("layer head: unknown operator my.op.default"));
  EXPECT_THAT(error(R"(graph(%x) { %y = aten.mm(%x, %x) @"fc"  return %y })",
                    {at::ones({2, 3})}),
              HasSubstr("layer fc (aten.mm): mat1 and mat2"));
  constexpr absl::string_view kTyped =
      "graph(%x: f32[n,2], %y: f32[n]) { return %x }";
  EXPECT_THAT(error(kTyped, {at::ones({3, 2})}),
              HasSubstr("takes 2 inputs (x, y)"));
  EXPECT_THAT(error(kTyped, {at::ones({2}), at::ones({3})}),
              HasSubstr("x[None]"));
  EXPECT_THAT(error(kTyped, {at::ones({3, 2}, at::kDouble), at::ones({3})}),
              HasSubstr(".to(torch.float32)"));
  EXPECT_THAT(error(kTyped, {at::ones({3, 2}), at::ones({4})}),
              HasSubstr("as in input 'x'"));
}

Model Counter(int step) {
  const at::Tensor count = at::zeros({2});
  return ModelOf(absl::StrCat(R"(graph() {
    %all = get_attr "all"
    %first = get_attr "first"
    %seen = aten.clone(%all)
    aten.add_(%first, )",
                              step, ")  return %seen }"),
                 {{"all", count}, {"first", count.slice(0, 0, 1)}});
}

TEST(Model, ACloneHasStateOfItsOwnThatStillAliases) {
  const Model model = Counter(1);
  ASSERT_OK_AND_ASSIGN(const Model copy, model.Clone());
  ASSERT_OK(Call(copy));
  EXPECT_THAT(Elements(Call(copy)->front()), ElementsAre(1, 0));
  EXPECT_THAT(Elements(Call(model)->front()), ElementsAre(0, 0));
}

TEST(Agreement, TheSecondCallShowsTheState) {
  EXPECT_TRUE(CompareModels(Counter(1), Counter(1), {})->ok());
  EXPECT_THAT(CompareModels(Counter(1), Counter(2), {})->mismatch,
              HasSubstr("second output 0"));
}

TEST(Agreement, CountsDtypesShapesAndNonFiniteValues) {
  constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
  const at::Tensor expected = at::tensor({100.0F, kNaN});
  const auto agrees = [&](const at::Tensor& actual) {
    return CompareValues({expected}, {actual}).ok();
  };
  EXPECT_TRUE(agrees(expected.add(0.009)));
  EXPECT_FALSE(agrees(expected.add(0.011)));
  EXPECT_FALSE(agrees(expected.nan_to_num()));
  EXPECT_FALSE(agrees(expected.to(at::kDouble)));
  EXPECT_FALSE(agrees(expected.unsqueeze(0)));
  EXPECT_FALSE(
      CompareValues({at::tensor(1'000'000)}, {at::tensor(1'000'001)}).ok());
}

}  // namespace
}  // namespace graft
