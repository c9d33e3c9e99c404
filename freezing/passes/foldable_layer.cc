#include "graft/freezing/passes/foldable_layer.h"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/autocast.h"
#include "graft/model/constants.h"
#include "graft/rewriter/rule.h"

namespace graft {
namespace {

// Elements at a time, so that the float64 copy stays in the cache.
constexpr int64_t kChunk = 1 << 15;

template <typename T>
std::pair<double, double> NormalRange() {
  return {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
}

// The least and the greatest magnitude that `dtype` holds at full precision.
std::pair<double, double> NormalRange(at::ScalarType dtype) {
  if (dtype == at::kHalf) return NormalRange<at::Half>();
  if (dtype == at::kBFloat16) return NormalRange<at::BFloat16>();
  return dtype == at::kFloat ? NormalRange<float>() : NormalRange<double>();
}

// NaN if there is one.
double LargestMagnitude(const at::Tensor& values) {
  const auto [low, high] = values.aminmax();
  return std::max(-low.item<double>(), high.item<double>());
}

absl::Status CheckFinite(double magnitude, at::ScalarType dtype) {
  if (magnitude <= NormalRange(dtype).second) return absl::OkStatus();
  return Refuse("the folded weights would not be finite");
}

absl::Status CheckExact(const at::Tensor& rounded, const at::Tensor& exact) {
  if (rounded.to(at::kDouble).equal(exact)) return absl::OkStatus();
  return Refuse(
      "it would round 16-bit weights, and there are no inputs to check that "
      "on");
}

// The usual case of Scaled(), in one pass over the weight instead of four.
// Returns the largest magnitude written; a NaN counts as larger than any.
float ScaleFloats(const at::Tensor& weight, const at::Tensor& factors,
                  at::Tensor& scaled) {
  const at::Tensor dense = factors.contiguous();
  const int64_t run = weight.numel() / dense.numel();
  const float* from = weight.const_data_ptr<float>();
  float* to = scaled.mutable_data_ptr<float>();
  int32_t largest = 0;  // As bits, which order as magnitudes do, and vectorize.
  for (double factor :
       absl::MakeSpan(dense.const_data_ptr<double>(), dense.numel())) {
    for (int64_t i = 0; i < run; ++i) {
      const auto product = static_cast<float>(from[i] * factor);
      to[i] = product;
      largest = std::max(largest, std::bit_cast<int32_t>(std::abs(product)));
    }
    from += run;
    to += run;
  }
  return std::bit_cast<float>(largest);
}

// weight · factors, in float64, rounded once.
absl::StatusOr<at::Tensor> Scaled(const at::Tensor& weight,
                                  const at::Tensor& factors) {
  at::Tensor scaled = at::empty_like(weight);
  if (weight.scalar_type() == at::kFloat && weight.is_cpu() &&
      weight.is_contiguous() && !weight.is_neg() &&
      std::isnormal(ScaleFloats(weight, factors, scaled))) {
    return scaled;
  }
  const int64_t rows = weight.size(0);
  const int64_t step = std::max<int64_t>(kChunk / (weight.numel() / rows), 1);
  double largest = 0;
  for (int64_t row = 0; row < rows; row += step) {
    const at::Tensor product =
        weight.slice(0, row, row + step)
            .to(at::kDouble, /*non_blocking=*/false, /*copy=*/true)
            .mul_(factors.slice(0, row, row + step));
    const double magnitude = LargestMagnitude(product);
    ABSL_RETURN_IF_ERROR(CheckFinite(magnitude, weight.scalar_type()));
    largest = std::max(largest, magnitude);
    scaled.slice(0, row, row + step).copy_(product);
  }
  if (largest > 0 && largest < NormalRange(weight.scalar_type()).first) {
    return Refuse("the folded weights would be too small for their dtype");
  }
  return scaled;
}

}  // namespace

absl::StatusOr<at::Tensor> FoldableTensor(const Argument& argument,
                                          const Effects& effects,
                                          absl::string_view what) {
  std::optional<at::Tensor> tensor = ConstantTensor(argument, effects);
  if (!tensor) return Refuse(absl::StrCat(what, " is not constant"));
  const at::ScalarType dtype = tensor->scalar_type();
  if (tensor->layout() != at::kStrided || tensor->is_meta() ||
      tensor->numel() == 0 ||
      (dtype != at::kHalf && dtype != at::kBFloat16 && dtype != at::kFloat &&
       dtype != at::kDouble)) {
    return Refuse(absl::StrCat(what, " is not a dense tensor of floats"));
  }
  return tensor->detach();
}

absl::StatusOr<FoldableLayer> FoldableLayer::Of(const Node& node,
                                                const Effects& effects) {
  if (IsUnderAutocast(node)) return Refuse("autocast chooses its dtype");
  const std::optional<WeightedLayer> view = AsWeightedLayer(node);
  if (!view || !view->layout.bias)
    return Refuse("it may be transposed, or writes an argument");
  if (view->scales_bias) return Refuse("it scales its bias");
  FoldableLayer layer;
  layer.view_ = *view;
  ABSL_ASSIGN_OR_RETURN(layer.weight_,
                        FoldableTensor(view->weight(), effects, "its weight"));
  if (layer.input() == nullptr || layer.weight_.dim() < 2) {
    return Refuse("it has no axis of channels");
  }
  layer.channels_ = layer.weight_.size(0);
  if (view->output_axis() == 1) {
    const std::optional<int64_t>& groups = view->groups;
    if (groups.value_or(0) <= 0 || layer.weight_.size(0) % *groups != 0) {
      return Refuse("its number of groups is not known");
    }
    layer.channels_ = layer.weight_.size(1) * *groups;
  }

  if (view->bias().is_none()) return layer;
  ABSL_ASSIGN_OR_RETURN(layer.bias_,
                        FoldableTensor(view->bias(), effects, "its bias"));
  if (layer.bias_.dim() != 1 || layer.bias_.size(0) != layer.channels_) {
    return Refuse("its bias is not one number for each channel");
  }
  return layer;
}

at::Tensor FoldableLayer::AlongOutputChannels(const at::Tensor& scale) const {
  const at::Tensor each = scale.to(weight_.device()).expand({channels_});
  std::vector<int64_t> shape(weight_.dim(), 1);
  shape[0] = weight_.size(0);
  if (view_.output_axis() == 0) return each.reshape(shape);
  // The rows of a group are its inputs, and share the group's outputs.
  const int64_t groups = *view_.groups;
  shape[1] = weight_.size(1);
  return each.reshape({groups, 1, -1})
      .expand({groups, shape[0] / groups, -1})
      .reshape(shape);
}

absl::StatusOr<Value*> FoldableLayer::BuildFolded(
    Builder& builder, Value* input, const ChannelMap& map,
    bool may_round_half_weights) const {
  const bool must_be_exact = !may_round_half_weights &&
                             weight_.element_size() < int64_t{sizeof(float)};
  NodeSpec call = NodeSpec::From(*view_.node);
  call.layers.clear();
  call.args[view_.layout.input] = input;
  const std::string name = view_.weight().value()->node()->target();
  if (map.scale.defined()) {
    ABSL_ASSIGN_OR_RETURN(at::Tensor weight,
                          Scaled(weight_, AlongOutputChannels(map.scale)));
    if (must_be_exact) {
      ABSL_RETURN_IF_ERROR(CheckExact(
          weight, weight_.to(at::kDouble).mul(AlongOutputChannels(map.scale))));
    }
    call.args[view_.layout.weight] =
        builder.Constant(name, MakePayload(std::move(weight)));
  }
  if (bias_.defined() || map.shift.defined()) {
    at::Tensor bias =
        at::zeros({channels_}, weight_.options().dtype(at::kDouble));
    if (bias_.defined()) bias.add_(bias_);
    if (map.scale.defined()) bias.mul_(map.scale.to(bias.device()));
    if (map.shift.defined()) bias.add_(map.shift.to(bias.device()));
    ABSL_RETURN_IF_ERROR(
        CheckFinite(LargestMagnitude(bias), weight_.scalar_type()));
    if (must_be_exact) {
      ABSL_RETURN_IF_ERROR(CheckExact(bias.to(weight_.scalar_type()), bias));
    }
    const Value* old_bias = view_.bias().value();
    call.args[*view_.layout.bias] =
        builder.Constant(old_bias != nullptr ? old_bias->node()->target()
                                             : absl::StrCat(name, "_bias"),
                         MakePayload(bias.to(weight_.scalar_type())));
  }
  ABSL_ASSIGN_OR_RETURN(Node * folded, builder.Insert(std::move(call)));
  return folded->result();
}

}  // namespace graft
