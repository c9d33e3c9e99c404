#include "graft/quantizer/learning/soft_weight.h"

#include <ATen/ops/zeros_like.h>

#include <cmath>

namespace graft::learning {
namespace {

constexpr double kMeanDecay = 0.9;
constexpr double kSquareDecay = 0.99;

// A grouped weight is [rows, groups, group_size] here. Others keep their shape.
at::Tensor ScalesOf(const EncodedWeight& weight) {
  return weight.is_grouped() ? weight.scales.to(at::kFloat).unsqueeze(2)
                             : weight.scales;
}

at::Tensor LevelsOf(const EncodedWeight& weight) {
  if (!weight.is_grouped()) {
    return weight.values.to(at::kFloat).sub(weight.zero_points);
  }
  return InGroups(weight.Rows(0, weight.values.size(0)).values,
                  weight.encoding.group_size)
      .to(at::kFloat);
}

at::Tensor LowerLevels(const EncodedWeight& weight, at::Tensor exact) {
  if (weight.is_grouped()) {
    exact = InGroups(weight.transposed ? exact.t() : exact,
                     weight.encoding.group_size);
  }
  const at::Tensor levels = LevelsOf(weight);
  const at::Tensor zeros = weight.is_grouped()
                               ? levels.new_zeros({})
                               : weight.zero_points.to(at::kFloat);
  const IntegerGrid& grid = weight.encoding.grid;
  return levels.sub(exact.div(ScalesOf(weight)).lt(levels).to(at::kFloat))
      .clamp_(zeros.neg().add(grid.min), zeros.neg().add(grid.max - 1));
}

}  // namespace

Parameter::Parameter(const at::Tensor& start)
    : value_(start.detach().clone().requires_grad_()),
      mean_(at::zeros_like(start)),
      square_(at::zeros_like(start)) {}

void Parameter::Step(double rate) {
  at::Tensor& gradient = value_.mutable_grad();
  if (!gradient.defined()) return;
  ++steps_;
  mean_.lerp_(gradient, 1 - kMeanDecay);
  square_.mul_(kSquareDecay).addcmul_(gradient, gradient, 1 - kSquareDecay);
  rate *= std::sqrt(1 - std::pow(kSquareDecay, steps_)) /
          (1 - std::pow(kMeanDecay, steps_));
  // The small number keeps the sum clear of denormals, which are slow.
  value_.detach().addcdiv_(mean_, square_.add_(1e-30).sqrt(), -rate);
  gradient.reset();
}

SoftWeight::SoftWeight(const EncodedWeight& start, const at::Tensor& exact)
    : start_(start),
      scales_(ScalesOf(start)),
      lower_(LowerLevels(start, exact)),
      shares_(LevelsOf(start).sub(lower_)),
      gains_(at::zeros_like(scales_)),
      relative_error_(start.ToFloat().sub(exact).norm().item<double>() /
                      (exact.norm().item<double>() + 1e-30)) {}

at::Tensor SoftWeight::Scales() const {
  return scales_.addcmul(scales_, gains_.value());
}

at::Tensor SoftWeight::ToFloat() const {
  at::Tensor floats =
      (hard_ ? lower_ : lower_.add(shares_.value())).mul(Scales());
  if (!start_.is_grouped()) return floats;
  floats = floats.flatten(1).narrow(1, 0, start_.columns);
  return start_.transposed ? floats.t() : floats;
}

void SoftWeight::StepLevels(double rate, double pull) {
  if (hard_) return;
  shares_.Step(rate);
  // From one half, each grows by the share 2 * rate * pull.
  shares_.value()
      .detach()
      .mul_(1 + (2 * rate * pull))
      .sub_(rate * pull)
      .clamp_(0, 1);
}

void SoftWeight::StepScales(double rate) { gains_.Step(rate); }

void SoftWeight::Harden() {
  if (!hard_) lower_ = lower_.add(shares_.value().detach().round());
  hard_ = true;
}

EncodedWeight SoftWeight::Encoded() const {
  const at::Tensor scales = Scales().detach();
  if (start_.is_grouped()) {
    EncodedWeight packed =
        PackGroups(lower_.flatten(1).narrow(1, 0, start_.columns),
                   CompactScales(scales.squeeze(2)), start_.encoding);
    packed.transposed = start_.transposed;
    return packed;
  }
  EncodedWeight encoded = start_;
  encoded.scales = scales;
  encoded.values = lower_.add(start_.zero_points)
                       .to(start_.values.scalar_type())
                       .contiguous();
  return encoded;
}

}  // namespace graft::learning
