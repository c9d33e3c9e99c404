// LayerNorm and BatchNorm.

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/status.h"
#include "graft/ops/batch_norm.h"
#include "graft/runtime/kernels/layer_norm.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/weights/channel_map.h"
#include "graft/weights/encoded_weight.h"

namespace graft::tuned {
namespace {

// Over the last `columns` elements.
struct LayerNorm final : Kernel {
  absl::Status Lower(Lowering& lowering) const override;
  std::vector<int> InputsAlong(const Operation& /*operation*/,
                               const Geometry& result,
                               int64_t axis) const override {
    return result.sizes.back() == columns && axis + 1 < result.rank()
               ? std::vector{0}
               : std::vector<int>();
  }

  int64_t columns = 1;
  float epsilon = 0;
  std::optional<int> weight_input;
  std::optional<int> bias_input;
};

absl::Status LayerNorm::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  std::vector<Place> inputs = lowering.Inputs();
  for (Place& input : inputs) {
    input = builder.Dense(input, RowMajor(input.geometry.rank()));
  }
  const Place output = builder.Result(RowMajor(lowering.result().rank()),
                                      {inputs.front()}, inputs);
  // Only a part of a concatenation has gaps.
  const Place dense =
      output.geometry.IsContiguous()
          ? output
          : builder.Temporary(at::kFloat, lowering.result().sizes,
                              RowMajor(lowering.result().rank()));
  builder.Emit(lowering.Describe("layer_norm", "rows"), inputs, {dense},
               [norm = *this, rows = lowering.result().count() / columns,
                result = inputs.size()](void* const* data) {
                 const auto floats = [&](std::optional<int> index) {
                   return index ? static_cast<float*>(data[*index]) : nullptr;
                 };
                 kernels::Normalize({.rows = rows,
                                     .columns = norm.columns,
                                     .epsilon = norm.epsilon,
                                     .input = floats(0),
                                     .weight = floats(norm.weight_input),
                                     .bias = floats(norm.bias_input),
                                     .output = floats(result)});
                 return absl::OkStatus();
               });
  if (dense.buffer != output.buffer) {
    builder.EmitCopy(lowering.Describe("concat", "copy"), dense, output);
  }
  return absl::OkStatus();
}

absl::StatusOr<Operation> RecognizeLayerNorm(const Call& call) {
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(call.arg("input")));
  ABSL_ASSIGN_OR_RETURN(const double epsilon, call.Number("eps"));
  const c10::IValue shape = call.arg("normalized_shape");
  const size_t axes = shape.isList() ? shape.toListRef().size() : 1;
  LayerNorm norm;
  norm.epsilon = static_cast<float>(epsilon);
  for (size_t i = 1; i <= axes; ++i) {
    norm.columns *= *(source.geometry.sizes.end() - i);
  }
  Operation operation{.inputs = {std::move(source)}};
  for (const auto& [name, input] : {std::pair("weight", &norm.weight_input),
                                    std::pair("bias", &norm.bias_input)}) {
    if (!call.has(name)) continue;
    ABSL_ASSIGN_OR_RETURN(Operand operand, call.Floats(call.arg(name)));
    *input = operation.AddInput(std::move(operand));
  }
  operation.what = std::make_shared<LayerNorm>(norm);
  return operation;
}

// x * scale + shift, along axis 1. That is elementwise, and so can fold into a
// layer.
absl::StatusOr<Operation> RecognizeBatchNorm(const Call& call,
                                             const BatchNorm& norm) {
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(call.Evaluate(norm.input)));
  if (call.Flag(norm.training))
    return Decline("it uses the batch's statistics");
  const auto optional_floats =
      [&](const Argument& argument,
          absl::string_view name) -> absl::StatusOr<at::Tensor> {
    return call.Evaluate(argument).isNone()
               ? at::Tensor()
               : call.ConstantFloats(argument, name);
  };
  ABSL_ASSIGN_OR_RETURN(const at::Tensor mean,
                        call.ConstantFloats(norm.mean, "running_mean"));
  ABSL_ASSIGN_OR_RETURN(const at::Tensor variance,
                        call.ConstantFloats(norm.variance, "running_var"));
  ABSL_ASSIGN_OR_RETURN(const double epsilon, call.Number(norm.epsilon, "eps"));
  ABSL_ASSIGN_OR_RETURN(const at::Tensor weight,
                        optional_floats(norm.weight, "weight"));
  ABSL_ASSIGN_OR_RETURN(const at::Tensor bias,
                        optional_floats(norm.bias, "bias"));
  const ChannelMap map = BatchNormMap(mean, variance, epsilon, weight, bias);

  const Dims sizes = source.geometry.sizes;
  Operation operation{.inputs = {std::move(source)}};
  for (const auto& [kind, values] :
       {std::pair(Stage::Kind::kMultiply, map.scale),
        std::pair(Stage::Kind::kAdd, map.shift)}) {
    Operand operand = call.storages().OperandOf(
        AlongAxis(values.to(at::kFloat), std::ssize(sizes), 1));
    operand.geometry = operand.geometry.BroadcastTo(sizes);
    operation.stages.push_back(
        {.kind = kind, .input = operation.AddInput(std::move(operand))});
  }
  return operation;
}

}  // namespace

Recognized RecognizeNormalization(const Call& call,
                                  const at::Tensor& /*result*/) {
  if (call.node().Has(Trait::kLayerNorm)) return RecognizeLayerNorm(call);
  if (const std::optional<BatchNorm> norm = AsBatchNorm(call.node()))
    return RecognizeBatchNorm(call, *norm);
  return std::nullopt;
}

}  // namespace graft::tuned
