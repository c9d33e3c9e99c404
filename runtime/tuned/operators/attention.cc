// Scaled dot-product attention.

#include "graft/ops/attention.h"

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "graft/ir/status.h"
#include "graft/runtime/kernels/attention.h"
#include "graft/runtime/tuned/operators/families.h"

namespace graft::tuned {
namespace {

template <typename T>
kernels::Heads<T> HeadsOf(const Place& place) {
  const Dims& strides = place.geometry.strides;
  return {nullptr, strides[0], strides[1], strides[2]};
}

// Keys or values, with each head once.
struct SharedHeads {
  Place place;
  int64_t group;  // How many of the heads of the result read each.
};

// A model repeats shared heads with a copy, which need never be made.
SharedHeads FindHeads(const Operand& operand, int64_t heads,
                      ProgramBuilder& builder) {
  const int64_t given = operand.geometry.sizes[1];
  for (int64_t repeats = given; repeats > 1; --repeats) {
    if (given % repeats != 0) continue;
    std::optional<Place> place =
        builder.FindAsItLies({.array = operand.array,
                              .geometry = operand.geometry.Split(1, repeats)});
    if (!place || place->geometry.strides[2] != 0) continue;
    place->geometry = place->geometry.WithoutAxis(2);
    return {*std::move(place), heads / given * repeats};
  }
  return {builder.Find(operand), heads / given};
}

// The inputs are query, key, value and, optionally, a mask.
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(float scale, bool causal) : scale_(scale), causal_(causal) {}

  absl::Status Lower(Lowering& lowering) const override;
  std::vector<int> InputsAlong(const Operation& operation,
                               const Geometry& /*result*/,
                               int64_t axis) const override {
    if (axis != 2 || causal_) return {};
    // The queries, and their rows of the mask.
    return operation.inputs.size() > 3 ? std::vector{0, 3} : std::vector{0};
  }

 private:
  float scale_;
  bool causal_;
};

absl::Status AttentionKernel::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  const std::vector<Operand>& operands = lowering.operation().inputs;
  const int64_t heads = lowering.result().sizes[1];
  SharedHeads keys = FindHeads(operands[1], heads, builder);
  SharedHeads values = FindHeads(operands[2], heads, builder);
  if (keys.group != values.group) {
    keys = {builder.Find(operands[1]), heads / operands[1].geometry.sizes[1]};
    values.place = builder.Find(operands[2]);
  }
  const at::ScalarType cached =
      keys.place.dtype == values.place.dtype ? keys.place.dtype : at::kFloat;
  std::vector<Place> inputs = {lowering.Input(0),
                               builder.As(cached, keys.place),
                               builder.As(cached, values.place)};
  if (operands.size() > 3) inputs.push_back(lowering.Input(3));
  for (Place& input : inputs) {
    if (input.geometry.strides[3] != 1) input = builder.Rows(input, 3);
  }
  // With the heads side by side, as the projection after it reads them.
  const Place output = builder.Allocate(lowering.output(), {0, 2, 1, 3});
  const Dims& key = inputs[1].geometry.sizes;
  kernels::Attention prepared{.batch = key[0],
                              .heads = heads,
                              .queries = lowering.result().sizes[2],
                              .keys = key[2],
                              .depth = key[3],
                              .value_depth = lowering.result().sizes[3],
                              .scale = scale_,
                              .causal = causal_,
                              .group = keys.group,
                              .cached = inputs[1].format().element,
                              .query = HeadsOf<const float>(inputs[0]),
                              .key = HeadsOf<const void>(inputs[1]),
                              .value = HeadsOf<const void>(inputs[2]),
                              .mask = HeadsOf<const float>(inputs.back()),
                              .visible = HeadsOf<const bool>(inputs.back()),
                              .output = HeadsOf<float>(output)};
  PlanStep step = lowering.Describe("attention", "fused");
  step.flops = 2 * key[0] * heads * key[2] * prepared.queries *
               (prepared.depth + prepared.value_depth);
  builder.Emit(std::move(step), inputs, {output},
               [prepared, result = inputs.size(),
                boolean = inputs.back().dtype == at::kBool](void* const* data) {
                 kernels::Attention call = prepared;
                 call.query.data = static_cast<float*>(data[0]);
                 call.key.data = data[1];
                 call.value.data = data[2];
                 if (boolean) {
                   call.visible.data = static_cast<bool*>(data[3]);
                 } else if (result > 3) {
                   call.mask.data = static_cast<float*>(data[3]);
                 }
                 call.output.data = static_cast<float*>(data[result]);
                 kernels::Attend(call);
                 return absl::OkStatus();
               });
  return absl::OkStatus();
}

}  // namespace

std::optional<Forecast> ForecastAttention(const Call& call) {
  const std::optional<Attention> view = AsAttention(call.node());
  if (!view) return std::nullopt;
  Dims sizes = call.SizesOf(view->query);
  const Dims key = call.SizesOf(view->key);
  // LibTorch picks its kernel, and so its layout, by whether these are equal.
  if (sizes.size() != 4 || key.size() != 4 ||
      call.SizesOf(view->value) != key || key[0] != sizes[0] ||
      key[3] != sizes[3] ||
      (call.Flag(call.node().arg("enable_gqa"))
           ? key[1] == 0 || sizes[1] % key[1] != 0
           : key[1] != sizes[1])) {
    return Forecast();
  }
  const Dims scores = {sizes[0], sizes[1], sizes[2], key[2]};
  if (BroadcastSizes(scores, call.SizesOf(view->mask)) != scores)
    return Forecast();
  return Forecast{{std::move(sizes)}};
}

Recognized RecognizeAttention(const Call& call, const at::Tensor& result) {
  const std::optional<Attention> view = AsAttention(call.node());
  if (!view) return std::nullopt;
  Operation operation;
  for (const Argument* part : {&view->query, &view->key, &view->value}) {
    ABSL_ASSIGN_OR_RETURN(Operand operand, call.Floats(call.Evaluate(*part)));
    const Dims& sizes = operand.geometry.sizes;
    if (sizes.size() != 4 || result.dim() != 4 || sizes[0] != result.size(0) ||
        result.size(1) % sizes[1] != 0 ||
        (part == &view->query && sizes[1] != result.size(1))) {
      return Decline("its operands differ in batch or heads, or are not 4-D");
    }
    operation.AddInput(std::move(operand));
  }
  const Dims key = operation.inputs[1].geometry.sizes;
  const Dims& value = operation.inputs[2].geometry.sizes;
  if (key[1] != value[1] || key[2] != value[2]) {
    return Decline("its keys and values differ in number");
  }
  if (const c10::IValue given = call.Evaluate(view->mask); !given.isNone()) {
    const at::Tensor& mask = given.toTensor();
    if ((mask.scalar_type() != at::kBool && !IsFloat(mask.scalar_type())) ||
        mask.dim() > 4 || call.Flag(view->causal)) {
      return Decline("its mask is of an unusual kind");
    }
    const bool is_static = call.storages().IsStatic(mask);
    // Vision transformers pass a mask that hides nothing.
    if (!is_static || mask.scalar_type() != at::kBool ||
        !mask.all().item<bool>()) {
      Operand operand = call.storages().OperandOf(mask);
      operand.geometry = operand.geometry.BroadcastTo(
          {key[0], result.size(1), result.size(2), key[2]});
      operation.AddInput(std::move(operand));
    }
  }
  const double scale =
      call.AsNumber(call.Evaluate(view->scale))
          .value_or(1 / std::sqrt(static_cast<double>(key[3])));
  operation.what = std::make_shared<AttentionKernel>(static_cast<float>(scale),
                                                     call.Flag(view->causal));
  return operation;
}

}  // namespace graft::tuned
