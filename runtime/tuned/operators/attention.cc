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
  std::vector<Place> inputs = lowering.Inputs();
  for (Place& input : inputs) {
    if (input.geometry.strides[3] != 1) input = builder.Rows(input, 3);
  }
  // With the heads side by side, as the projection after it reads them.
  const Place output = builder.Allocate(lowering.output(), {0, 2, 1, 3});
  const Dims& key = inputs[1].geometry.sizes;
  kernels::Attention prepared{.batch = key[0],
                              .heads = key[1],
                              .queries = lowering.result().sizes[2],
                              .keys = key[2],
                              .depth = key[3],
                              .value_depth = lowering.result().sizes[3],
                              .scale = scale_,
                              .causal = causal_,
                              .query = HeadsOf<const float>(inputs[0]),
                              .key = HeadsOf<const float>(inputs[1]),
                              .value = HeadsOf<const float>(inputs[2]),
                              .mask = HeadsOf<const float>(inputs.back()),
                              .visible = HeadsOf<const bool>(inputs.back()),
                              .output = HeadsOf<float>(output)};
  PlanStep step = lowering.Describe("attention", "fused");
  step.flops = 2 * key[0] * key[1] * key[2] * prepared.queries *
               (prepared.depth + prepared.value_depth);
  builder.Emit(std::move(step), inputs, {output},
               [prepared, result = inputs.size(),
                boolean = inputs.back().dtype == at::kBool](void* const* data) {
                 kernels::Attention call = prepared;
                 call.query.data = static_cast<float*>(data[0]);
                 call.key.data = static_cast<float*>(data[1]);
                 call.value.data = static_cast<float*>(data[2]);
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

Recognized RecognizeAttention(const Call& call, const at::Tensor& result) {
  const std::optional<Attention> view = AsAttention(call.node());
  if (!view) return std::nullopt;
  Operation operation;
  for (const Argument* part : {&view->query, &view->key, &view->value}) {
    ABSL_ASSIGN_OR_RETURN(Operand operand, call.Floats(call.Evaluate(*part)));
    const Dims& sizes = operand.geometry.sizes;
    if (sizes.size() != 4 || result.dim() != 4 || sizes[0] != result.size(0) ||
        sizes[1] != result.size(1)) {
      return Decline("its operands differ in batch or heads, or are not 4-D");
    }
    operation.AddInput(std::move(operand));
  }
  const Dims key = operation.inputs[1].geometry.sizes;
  if (key[2] != operation.inputs[2].geometry.sizes[2]) {
    return Decline("its keys and values differ in number");
  }
  if (const c10::IValue given = call.Evaluate(view->mask); !given.isNone()) {
    const at::Tensor& mask = given.toTensor();
    if ((mask.scalar_type() != at::kBool && mask.scalar_type() != at::kFloat) ||
        mask.dim() > 4 || call.Flag(view->causal)) {
      return Decline("its mask is of an unusual kind");
    }
    const bool is_static = call.storages().IsStatic(mask);
    // Vision transformers pass a mask that hides nothing.
    if (!is_static || mask.scalar_type() != at::kBool ||
        !mask.all().item<bool>()) {
      Operand operand = call.storages().OperandOf(mask);
      operand.geometry = operand.geometry.BroadcastTo(
          {key[0], key[1], result.size(2), key[2]});
      operation.AddInput(std::move(operand));
    }
  }
  const double scale =
      call.Number(view->scale, "scale")
          .value_or(1 / std::sqrt(static_cast<double>(key[3])));
  operation.what = std::make_shared<AttentionKernel>(static_cast<float>(scale),
                                                     call.Flag(view->causal));
  return operation;
}

}  // namespace graft::tuned
