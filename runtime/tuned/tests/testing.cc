#include "graft/runtime/tuned/tests/testing.h"

#include <ATen/Context.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include <cmath>
#include <utility>

#include "absl/log/check.h"
#include "graft/ir/status.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/runtime/agreement.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"

namespace graft::tuned {
namespace {

at::Tensor NoiseLike(const Type& type) {
  return Noise(type.static_sizes().value(), ToScalarType(type.dtype.value()));
}

at::Tensor AttributeNoise(const Node& node) {
  at::Tensor noise = NoiseLike(node.result()->type());
  if (node.target() == "variance") return noise.abs().add(0.3);
  if (node.target() == "scales") return noise.abs().add(1).mul(1e-3);
  if (node.target() == "narrow") return noise.floor_divide(2);
  if (node.target() == "extreme")
    return noise.masked_fill(noise.ge(-100), 127)
        .masked_fill(noise.lt(-100), -128);
  if (!noise.is_floating_point() || noise.dim() < 2) return noise;
  return noise.div(std::sqrt(noise.numel() / noise.size(0)));
}

void ExpectSameLayouts(const Values& expected, const Values& actual) {
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!expected[i].isTensor()) continue;
    EXPECT_TRUE(GeometryOf(actual[i].toTensor())
                    .SameAs(GeometryOf(expected[i].toTensor())))
        << "value " << i << " has strides " << actual[i].toTensor().strides()
        << " for " << expected[i].toTensor().strides();
    for (size_t j = 0; j < i; ++j) {
      EXPECT_EQ(actual[i].isAliasOf(actual[j]),
                expected[i].isAliasOf(expected[j]))
          << "values " << j << " and " << i;
    }
  }
}

}  // namespace

at::Tensor Noise(at::IntArrayRef sizes, at::ScalarType dtype) {
  if (at::isFloatingType(dtype)) return at::randn(sizes).to(dtype);
  if (dtype == at::kBool) return at::randn(sizes).gt(-0.5);
  if (dtype == at::kChar) return at::randint(-128, 128, sizes, dtype);
  return at::randint(0, dtype == at::kByte ? 256 : 3, sizes, dtype);
}

Model MakeModel(absl::string_view text) {
  absl::StatusOr<Graph> graph = ParseGraph(text, DispatcherSchemas());
  CHECK_OK(graph.status()) << text;
  at::manual_seed(0);
  for (Node* node : graph->AllNodes()) {
    if (node->kind() != NodeKind::kGetAttr) continue;
    graph->SetAttribute(node, {.role = node->attribute().role,
                               .payload = MakePayload(AttributeNoise(*node))});
  }
  return Model(*std::move(graph));
}

Values MakeInputs(const Model& model) {
  at::manual_seed(1);
  Values inputs;
  for (const Value* input : model.graph().inputs()) {
    inputs.emplace_back(NoiseLike(input->type()));
  }
  return inputs;
}

Plan ExpectAgreement(const Model& model, const Check& check) {
  const Values inputs = check.inputs.empty() ? MakeInputs(model) : check.inputs;
  Plan plan;
  [&] {
    ASSERT_OK_AND_ASSIGN(const Model reference, model.Clone());
    ASSERT_OK_AND_ASSIGN(const Interpreter interpreter,
                         Interpreter::Create(reference));
    ASSERT_OK_AND_ASSIGN(const Engine engine,
                         Engine::Create(model, check.options));
    if (!check.earlier_inputs.empty())
      ASSERT_OK(engine.Run(check.earlier_inputs));
    const auto call = [&](const auto& runner,
                          int seed) -> absl::StatusOr<Values> {
      at::manual_seed(seed);
      Values all = DeepCopy(inputs);
      ABSL_ASSIGN_OR_RETURN(const Values outputs, runner.Run(all));
      for (const c10::IValue& output : Flatten(outputs)) all.push_back(output);
      return all;
    };
    for (const int seed : {1, 2}) {
      ASSERT_OK_AND_ASSIGN(const Values expected, call(interpreter, seed));
      ASSERT_OK_AND_ASSIGN(const Values actual, call(engine, seed));
      ASSERT_EQ(CompareValues(expected, actual, check.tolerance).mismatch, "")
          << "on call " << seed << "\n"
          << engine.Describe(inputs)->ToString();
      ExpectSameLayouts(expected, actual);
    }
    ASSERT_OK_AND_ASSIGN(plan, engine.Describe(inputs));
  }();
  return plan;
}

Plan ExpectAgreement(absl::string_view text, const Check& check) {
  SCOPED_TRACE(text);
  return ExpectAgreement(MakeModel(text), check);
}

std::vector<std::string> Steps(const Plan& plan) {
  std::vector<std::string> steps;
  for (const PlanStep& step : plan.steps) steps.push_back(step.kernel);
  return steps;
}

std::vector<std::string> Kernels(const Plan& plan) {
  std::vector<std::string> kernels = Steps(plan);
  std::erase(kernels, "reorder");
  return kernels;
}

}  // namespace graft::tuned
