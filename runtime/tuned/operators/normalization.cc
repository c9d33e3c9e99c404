// LayerNorm, RMSNorm, BatchNorm, GroupNorm and InstanceNorm.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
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
#include "graft/runtime/kernels/reduce.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/tracing/tensors.h"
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
  bool subtracts_mean = true;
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
  builder.Emit(
      lowering.Describe(subtracts_mean ? "layer_norm" : "rms_norm", "rows"),
      inputs, {dense},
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
                            .output = floats(result),
                            .subtracts_mean = norm.subtracts_mean});
        return absl::OkStatus();
      });
  if (dense.buffer != output.buffer) {
    builder.EmitCopy(lowering.Describe("concat", "copy"), dense, output);
  }
  return absl::OkStatus();
}

// Adds `value` to the inputs of `operation`, unless it is None.
absl::StatusOr<std::optional<int>> AddOptional(const Call& call,
                                               const c10::IValue& value,
                                               Operation& operation) {
  if (value.isNone()) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(Operand operand, call.Floats(value));
  return operation.AddInput(std::move(operand));
}

bool NormalizesRows(const Call& call) {
  return call.node().Has(Trait::kLayerNorm) || call.name() == "rms_norm";
}

bool NormalizesGroups(const Call& call) {
  return call.name() == "group_norm" || call.name() == "native_group_norm" ||
         call.name() == "instance_norm";
}

absl::StatusOr<Operation> RecognizeLayerNorm(const Call& call) {
  const c10::IValue input = call.arg("input");
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(input));
  ABSL_ASSIGN_OR_RETURN(const Dims shape, call.Ints("normalized_shape"));
  LayerNorm norm;
  norm.subtracts_mean = call.name() != "rms_norm";
  if (!call.has("eps") && input.toTensor().scalar_type() == at::kFloat) {
    norm.epsilon = std::numeric_limits<float>::epsilon();
  } else {
    ABSL_ASSIGN_OR_RETURN(norm.epsilon, call.Number("eps"));
  }
  for (const int64_t size : shape) norm.columns *= size;
  Operation operation;
  operation.inputs.reserve(3);
  operation.AddInput(std::move(source));
  ABSL_ASSIGN_OR_RETURN(norm.weight_input,
                        AddOptional(call, call.arg("weight"), operation));
  ABSL_ASSIGN_OR_RETURN(norm.bias_input,
                        AddOptional(call, call.arg("bias"), operation));
  operation.what = std::make_shared<LayerNorm>(norm);
  return operation;
}

// Of images [batch, channels, ...], makes the [2, batch, channels] by which a
// GroupNorm multiplies them and that it then adds.
struct GroupStatistics final : Kernel {
  absl::Status Lower(Lowering& lowering) const override;
  // `maps` has the means and then the spreads of the channels of one image.
  void Finish(const float* weight, const float* bias, int64_t pixels,
              std::array<float*, 2> maps) const;

  int64_t channels = 1;
  int64_t groups = 1;
  double epsilon = 0;
  std::optional<int> weight_input;
  std::optional<int> bias_input;
};

void GroupStatistics::Finish(const float* weight, const float* bias,
                             int64_t pixels, std::array<float*, 2> maps) const {
  const int64_t width = channels / groups;
  for (int64_t first = 0; first < channels; first += width) {
    double mean = 0;
    for (int64_t i = first; i < first + width; ++i) mean += maps[0][i];
    mean /= static_cast<double>(width);
    double variance = 0;
    for (int64_t i = first; i < first + width; ++i) {
      variance += maps[1][i] / static_cast<double>(pixels) +
                  (maps[0][i] - mean) * (maps[0][i] - mean);
    }
    const double gain =
        1 / std::sqrt(variance / static_cast<double>(width) + epsilon);
    for (int64_t i = first; i < first + width; ++i) {
      maps[0][i] =
          static_cast<float>(weight == nullptr ? gain : gain * weight[i]);
      maps[1][i] = static_cast<float>((bias == nullptr ? 0 : bias[i]) -
                                      mean * maps[0][i]);
    }
  }
}

absl::Status GroupStatistics::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  std::vector<Place> inputs = lowering.Inputs();
  const Geometry source = inputs.front().geometry;
  const bool planes = source.IsContiguous();
  for (Place& input : inputs) {
    input = builder.Dense(input, &input == inputs.data() && !planes
                                     ? WithInnermost(source.rank(), 1)
                                     : RowMajor(input.geometry.rank()));
  }
  const int64_t count = source.sizes[0] * channels;
  const kernels::Reduction spreads{.kind = kernels::Reduction::Kind::kSpread,
                                   .outer = planes ? count : source.sizes[0],
                                   .length = source.count() / count,
                                   .inner = planes ? 1 : channels};
  builder.Emit(lowering.Describe("group_norm", "statistics"), inputs,
               {builder.Allocate(lowering.output(), RowMajor(3))},
               [=, norm = *this, result = inputs.size()](void* const* data) {
                 const auto floats = [&](std::optional<size_t> index) {
                   return index ? static_cast<float*>(data[*index]) : nullptr;
                 };
                 kernels::Reduction call = spreads;
                 call.input = floats(0);
                 call.means = floats(result);
                 call.output = call.means + count;
                 kernels::Reduce(call);
                 for (int64_t i = 0; i < count; i += norm.channels) {
                   norm.Finish(floats(norm.weight_input),
                               floats(norm.bias_input), call.length,
                               {call.means + i, call.output + i});
                 }
                 return absl::OkStatus();
               });
  return absl::OkStatus();
}

// After its statistics it is elementwise, and so can take in an activation.
absl::StatusOr<Operation> RecognizeGroupNorm(const Call& call) {
  ABSL_ASSIGN_OR_RETURN(const Operand source, call.Floats(call.arg("input")));
  const Dims& sizes = source.geometry.sizes;
  if (call.has("running_mean") || sizes.size() < 2 ||
      (call.has("C") &&
       (call.arg("C") != sizes[1] || call.arg("N") != sizes[0]))) {
    return Decline("it keeps statistics, or its input is no batch of channels");
  }
  GroupStatistics norm;
  norm.channels = sizes[1];
  ABSL_ASSIGN_OR_RETURN(const Dims groups,
                        call.Ints(call.has("group") ? "group" : "num_groups", 1,
                                  {norm.channels}));
  norm.groups = groups.front();
  ABSL_ASSIGN_OR_RETURN(norm.epsilon, call.Number("eps"));
  Operation statistics{.inputs = {source}};
  ABSL_ASSIGN_OR_RETURN(norm.weight_input,
                        AddOptional(call, call.arg("weight"), statistics));
  ABSL_ASSIGN_OR_RETURN(norm.bias_input,
                        AddOptional(call, call.arg("bias"), statistics));
  statistics.what = std::make_shared<GroupStatistics>(norm);
  const Operand maps =
      call.Precede(std::move(statistics), {2, sizes[0], sizes[1]});

  Operation operation{.inputs = {source}};
  for (const Stage::Kind kind : {Stage::Kind::kMultiply, Stage::Kind::kAdd}) {
    Geometry map = maps.geometry.Narrowed(0, std::ssize(operation.stages), 1)
                       .WithoutAxis(0);
    while (map.rank() < std::ssize(sizes))
      map = map.WithAxis(map.rank(), sizes[map.rank()]);
    operation.stages.push_back(
        {.kind = kind,
         .input = operation.AddInput({maps.array, std::move(map)})});
  }
  return operation;
}

absl::StatusOr<ChannelMap> ReadChannelMap(const Call& call,
                                          const BatchNorm& norm) {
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
  return ChannelMap{.scale = map.scale.to(at::kFloat),
                    .shift = map.shift.to(at::kFloat)};
}

// x * scale + shift, along axis 1. That is elementwise, and so can fold into a
// layer.
absl::StatusOr<Operation> RecognizeBatchNorm(const Call& call,
                                             const BatchNorm& norm) {
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(call.Evaluate(norm.input)));
  if (call.Flag(norm.training))
    return Decline("it uses the batch's statistics");
  ABSL_ASSIGN_OR_RETURN(
      const ChannelMap map,
      call.Derived<ChannelMap>({&call.node().arg(size_t{0})},
                               [&] { return ReadChannelMap(call, norm); }));
  const Dims sizes = source.geometry.sizes;
  Operation operation{.inputs = {std::move(source)}};
  for (const auto& [kind, values] :
       {std::pair(Stage::Kind::kMultiply, map.scale),
        std::pair(Stage::Kind::kAdd, map.shift)}) {
    Operand operand =
        call.storages().OperandOf(AlongAxis(values, std::ssize(sizes), 1));
    operand.geometry = operand.geometry.BroadcastTo(sizes);
    operation.stages.push_back(
        {.kind = kind, .input = operation.AddInput(std::move(operand))});
  }
  return operation;
}

}  // namespace

absl::StatusOr<Operation> RmsNorm(const Call& call, const c10::IValue& source,
                                  const c10::IValue& weight, double epsilon) {
  Operation operation;
  ABSL_ASSIGN_OR_RETURN(operation.inputs.emplace_back(), call.Floats(source));
  const at::IntArrayRef sizes = source.toTensor().sizes();
  LayerNorm norm;
  ABSL_ASSIGN_OR_RETURN(norm.weight_input,
                        AddOptional(call, weight, operation));
  if (sizes.empty() || (norm.weight_input &&
                        !weight.toTensor().sizes().equals({sizes.back()}))) {
    return Decline("its weight is not one number for each column");
  }
  norm.columns = sizes.back();
  norm.epsilon = static_cast<float>(epsilon);
  norm.subtracts_mean = false;
  operation.what = std::make_shared<LayerNorm>(norm);
  return operation;
}

std::optional<Forecast> ForecastNormalization(const Call& call) {
  const Node& node = call.node();
  const bool of_rows = NormalizesRows(call);
  if (!of_rows && !NormalizesGroups(call) && !AsBatchNorm(node))
    return std::nullopt;
  const Dims sizes = call.SizesOf(node.arg(size_t{0}));
  Dims each;  // The sizes of the weight and its like.
  if (of_rows) {
    each = call.Ints("normalized_shape").value_or(Dims());
    if (each.size() > sizes.size() ||
        !std::equal(each.rbegin(), each.rend(), sizes.rbegin())) {
      return Forecast();
    }
  } else {
    const c10::IValue groups = call.arg("num_groups");
    if (sizes.size() < 2 || node.results().size() != 1 ||
        (groups.isInt() &&
         (groups.toInt() < 1 || sizes[1] % groups.toInt() != 0))) {
      return Forecast();
    }
    each = {sizes[1]};
  }
  for (const at::Tensor& tensor : TensorsIn(call.operands().subspan(1))) {
    if (!tensor.sizes().equals(each)) return Forecast();
  }
  // The further results of native_layer_norm have a number for each row.
  Dims rows = sizes;
  std::fill_n(rows.rbegin(), each.size(), 1);
  Forecast forecast{{sizes}};
  forecast.sizes.resize(node.results().size(), rows);
  return forecast;
}

Recognized RecognizeNormalization(const Call& call,
                                  const at::Tensor& /*result*/) {
  if (NormalizesRows(call)) return RecognizeLayerNorm(call);
  if (NormalizesGroups(call)) return RecognizeGroupNorm(call);
  if (const std::optional<BatchNorm> norm = AsBatchNorm(call.node()))
    return RecognizeBatchNorm(call, *norm);
  return std::nullopt;
}

}  // namespace graft::tuned
