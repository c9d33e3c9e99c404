#include "graft/quantizer/qat/fake_quantization.h"

#include <ATen/ops/full.h>
#include <ATen/ops/fused_moving_avg_obs_fake_quant.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/ops/quantization.h"

namespace graft::qat {
namespace {

using Constants = absl::FunctionRef<std::optional<at::Tensor>(const Argument&)>;

constexpr absl::string_view kObserving = "aten.fused_moving_avg_obs_fake_quant";
// The share that each batch has in a range, as in PyTorch's observers.
constexpr double kAveraging = 0.01;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// `owner` is a layer's name, or empty.
Value* AddBuffer(Builder& builder, std::string owner, absl::string_view name,
                 const at::Tensor& tensor) {
  std::ranges::replace_if(
      owner, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  Value* buffer = builder.Constant(
      absl::StrCat("fake_quant.", owner, owner.empty() ? "" : ".", name),
      MakePayload(tensor));
  builder.graph().SetAttribute(
      buffer->node(),
      {Attribute::Role::kBuffer, buffer->node()->attribute().payload});
  return buffer;
}

absl::StatusOr<Value*> Call(Builder& builder, absl::string_view target,
                            std::vector<Argument> args, Type type) {
  ABSL_ASSIGN_OR_RETURN(Value * result, builder.Call(target, std::move(args)));
  result->set_type(std::move(type));
  return result;
}

// What a decomposition leaves of the calls that graft reads.
bool IsDecomposed(const Node& node) {
  return absl::StrContains(node.op(), "_obs_fq_helper") ||
         (IsRounding(node) && absl::StrContains(node.op(), "cachemask")) ||
         absl::StartsWith(node.op(), "aten._fake_quantize_per_");
}

absl::StatusOr<IntegerGrid> GridOf(const Node& node) {
  const std::optional<int64_t> min = node.arg("quant_min").AsInt();
  const std::optional<int64_t> max = node.arg("quant_max").AsInt();
  for (const DType dtype : {DType::kUInt8, DType::kInt8}) {
    const IntegerGrid whole = *IntegerGrid::Whole(dtype);
    if (min && max && whole.min <= *min && *min < *max && *max <= whole.max) {
      return IntegerGrid{dtype, *min, *max};
    }
  }
  return absl::InvalidArgumentError("its integers do not fit eight bits");
}

// The operator derives its scales from the extremes whenever it rounds.
absl::Status ReadObserved(const Node& node, FakeQuantization& call) {
  std::vector<at::Tensor> extremes;
  for (const char* name : {"running_min", "running_max"}) {
    const Value* value = node.arg(name).value();
    const c10::IValue* held = value ? AttributeValue(*value) : nullptr;
    if (held == nullptr || !held->isTensor()) {
      return absl::InvalidArgumentError("its range is not in buffers");
    }
    extremes.push_back(held->toTensor().to(at::kFloat).flatten().clone());
  }
  const int64_t count = extremes[0].numel();
  if (count == 0 || extremes[0].gt(extremes[1]).any().item<bool>()) {
    return absl::FailedPreconditionError(
        "it has observed nothing; train the prepared model, or at least call "
        "it, and export it again");
  }
  if (!extremes[0].sub(extremes[1]).isfinite().all().item<bool>()) {
    return absl::InvalidArgumentError(
        "the range that it observed is not finite; the training has diverged");
  }
  const bool per_channel = node.arg("per_row_fake_quant").AsBool() == true;
  Encoding& encoding = call.encoding;
  encoding.grid.symmetric = node.arg("symmetric_quant").AsBool() == true;
  if (per_channel) {
    encoding.granularity = Encoding::Granularity::kChannel;
    encoding.axis = node.arg("ch_axis").AsInt().value_or(0);
  }
  call.scales = at::ones({count});
  call.zero_points = at::zeros({count}, at::kInt);
  at::fused_moving_avg_obs_fake_quant(
      at::zeros({count, 1}), at::zeros({1}, at::kLong),
      at::ones({1}, at::kLong), extremes[0], extremes[1], call.scales,
      call.zero_points, kAveraging, encoding.grid.min, encoding.grid.max, 0,
      per_channel, encoding.grid.symmetric);
  return absl::OkStatus();
}

absl::Status ReadGiven(const Node& node, Constants constant,
                       FakeQuantization& call) {
  for (const auto& [name, part] :
       {std::pair("scale", &call.scales),
        std::pair("zero_point", &call.zero_points)}) {
    const std::optional<double> number = node.arg(name).AsNumber();
    const std::optional<at::Tensor> tensor =
        number ? at::full({1}, *number) : constant(node.arg(name));
    if (!tensor) {
      return absl::InvalidArgumentError(
          absl::StrCat("its ", name, " changes from call to call"));
    }
    *part = tensor->to(at::kFloat).flatten();
  }
  const IntegerGrid& grid = call.encoding.grid;
  call.zero_points = call.zero_points.round().clamp(grid.min, grid.max);
  if (const std::optional<int64_t> axis = node.arg("axis").AsInt()) {
    call.encoding.granularity = Encoding::Granularity::kChannel;
    call.encoding.axis = *axis;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Value*> FakeQuantizer::RoundActivation(Builder& builder,
                                                      absl::string_view name,
                                                      Value* tensor,
                                                      const IntegerGrid& grid) {
  if (observer_enabled_ == nullptr) {
    Node* first = graph_.body().first();
    while (first->kind() == NodeKind::kPlaceholder) first = first->next();
    Builder top(first);
    observer_enabled_ =
        AddBuffer(top, "", "observer_enabled", at::ones({1}, at::kLong));
    fake_quant_enabled_ =
        AddBuffer(top, "", "fake_quant_enabled", at::ones({1}, at::kLong));
  }
  const std::string owner(name);
  return Call(
      builder, absl::StrCat(kObserving, ".default"),
      {tensor, observer_enabled_, fake_quant_enabled_,
       AddBuffer(builder, owner, "min_val", at::full({}, kInfinity)),
       AddBuffer(builder, owner, "max_val", at::full({}, -kInfinity)),
       AddBuffer(builder, owner, "scale", at::ones({1})),
       AddBuffer(builder, owner, "zero_point", at::zeros({1}, at::kInt)),
       kAveraging, grid.min, grid.max, -1},
      tensor->type());
}

absl::StatusOr<Value*> FakeQuantizer::RoundWeight(Builder& builder,
                                                  absl::string_view name,
                                                  Value* weight,
                                                  const Encoding& encoding) {
  const Type whole = weight->type();
  const int64_t channels = (*whole.shape)[encoding.axis].size;
  const Type vector = Type::Tensor(DType::kFloat32, {channels});
  std::vector<int64_t> others;
  for (int64_t axis = 0; axis < *whole.rank(); ++axis) {
    if (axis != encoding.axis) others.push_back(axis);
  }
  ABSL_ASSIGN_OR_RETURN(Value * scales,
                        Call(builder, "aten.detach.default", {weight}, whole));
  ABSL_ASSIGN_OR_RETURN(scales,
                        Call(builder, "aten.abs.default", {scales}, whole));
  ABSL_ASSIGN_OR_RETURN(scales, Call(builder, "aten.amax.default",
                                     {scales, Argument::Ints(others)}, vector));
  ABSL_ASSIGN_OR_RETURN(scales, Call(builder, "aten.div.Scalar",
                                     {scales, encoding.grid.max}, vector));
  ABSL_ASSIGN_OR_RETURN(
      scales,
      Call(builder, "aten.clamp_min.default",
           {scales, double{std::numeric_limits<float>::epsilon()}}, vector));
  return Call(builder, "aten.fake_quantize_per_channel_affine.default",
              {weight, scales,
               AddBuffer(builder, std::string(name), "weight_zero_point",
                         at::zeros({channels}, at::kInt)),
               encoding.axis, encoding.grid.min, encoding.grid.max},
              whole);
}

bool IsFakeQuantization(const Node& node) {
  return (IsRounding(node) && !IsQuantize(node)) || IsDecomposed(node);
}

absl::StatusOr<FakeQuantization> ReadFakeQuantization(const Node& node,
                                                      Constants constant) {
  if (IsDecomposed(node)) {
    return absl::InvalidArgumentError(
        "it has been decomposed; export the trained model without "
        "run_decompositions()");
  }
  FakeQuantization call = {.input = node.arg(0).value()};
  if (call.input == nullptr ||
      call.input->type().dtype.value_or(DType::kFloat32) != DType::kFloat32) {
    return absl::InvalidArgumentError("its input is not a float32 tensor");
  }
  Encoding& encoding = call.encoding;
  ABSL_ASSIGN_OR_RETURN(encoding.grid, GridOf(node));
  ABSL_RETURN_IF_ERROR(node.op() == kObserving
                           ? ReadObserved(node, call)
                           : ReadGiven(node, constant, call));
  if (encoding.axis < 0) encoding.axis += call.input->type().rank().value_or(0);
  call.zero_points = call.zero_points.to(at::kLong);
  if (!call.scales.gt(0)
           .logical_and(call.scales.isfinite())
           .all()
           .item<bool>()) {
    return absl::InvalidArgumentError(
        "its scale is not a positive number; the training has diverged");
  }
  return call;
}

absl::Status StopObserving(Graph& graph) {
  for (Node* node : graph.AllNodes()) {
    if (node->op() != kObserving) continue;
    for (const auto& [name, on] :
         {std::pair("observer_on", 0), std::pair("fake_quant_on", 1)}) {
      ABSL_RETURN_IF_ERROR(graph.SetArgument(
          node, name,
          Builder(node).Constant(name, MakePayload(at::full({1}, on)))));
    }
  }
  return absl::OkStatus();
}

}  // namespace graft::qat
