#include "graft/runtime/jitter.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>

#include <algorithm>

#include "absl/algorithm/container.h"
#include "graft/ir/effects.h"

namespace graft {
namespace {

// 64 units in float32's last place, which covers the roundings of a long sum.
constexpr double kSumError = 0x1p-17;

bool IsDenseFloat(const c10::IValue& value) {
  if (!value.isTensor()) return false;
  const at::Tensor& tensor = value.toTensor();
  return tensor.defined() && tensor.layout() == at::kStrided &&
         !tensor.is_nested() &&
         (tensor.is_complex() ||
          (tensor.is_floating_point() && tensor.itemsize() > 1));
}

}  // namespace

double HalfPrecisionUnit(at::ScalarType dtype) {
  if (dtype == at::kHalf) return 0x1p-10;
  return dtype == at::kBFloat16 ? 0x1p-7 : 0;
}

Jitter::Jitter(const Model& model, uint64_t seed, bool exact_half_inputs)
    : state_(Flatten(WrittenState(model))),
      exact_half_inputs_(exact_half_inputs),
      generator_(at::detail::createCPUGenerator(seed)),
      noise_(at::empty({0}, at::kFloat)) {}

absl::Status Jitter::Before(const Node& /*node*/,
                            absl::Span<const c10::IValue> operands) {
  reads_floats_ = absl::c_any_of(operands, IsDenseFloat);
  return absl::OkStatus();
}

absl::Status Jitter::After(const Node& node, absl::Span<c10::IValue> results) {
  for (c10::IValue& result : results) {
    if (IsDenseFloat(result) && MayMove(node, result.toTensor()))
      result = Moved(result.toTensor());
  }
  return absl::OkStatus();
}

void Jitter::MoveInputs(Values& inputs) {
  for (c10::IValue& input : inputs) {
    if (!IsDenseFloat(input)) continue;
    const bool half = HalfPrecisionUnit(input.toTensor().scalar_type()) > 0;
    if (!half || !exact_half_inputs_) input = Moved(input.toTensor());
  }
}

bool Jitter::MayMove(const Node& node, const at::Tensor& result) const {
  // Biases and statistics may cancel each other. Moving a layer's input does
  // as much as moving its weight, and costs less.
  if (node.kind() == NodeKind::kGetAttr) {
    return result.dim() <= 1 &&
           absl::c_none_of(state_, [&](const c10::IValue& written) {
             return written.isAliasOf(result);
           });
  }
  // Floats that are made of integers, such as masks, are exact.
  if (node.kind() == NodeKind::kPlaceholder || !reads_floats_ ||
      !node.blocks().empty()) {
    return false;
  }
  const NodeEffects effects = EffectsOf(node);
  return effects.aliases.empty() && !effects.barrier;
}

at::Tensor Jitter::Moved(const at::Tensor& tensor) {
  // Drawing a number for each element would take longer than the call.
  const int64_t count = tensor.numel();
  if (noise_.numel() < 2 * count + 1) {
    noise_ = at::empty({2 * count + 1}, at::kFloat).uniform_(-1, 1, generator_);
  }
  const auto offset = static_cast<int64_t>(
      generator_.get<at::CPUGeneratorImpl>()->random64() % (count + 1));
  return tensor.clone().addcmul_(
      tensor, noise_.narrow(0, offset, count).view(tensor.sizes()),
      std::max(kSumError, HalfPrecisionUnit(tensor.scalar_type())));
}

}  // namespace graft
