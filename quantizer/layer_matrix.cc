#include "graft/quantizer/layer_matrix.h"

#include <ATen/core/List.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

namespace graft::quantizer {
namespace {

int64_t Groups(const Candidate& layer) {
  return layer.is_linear() ? 1 : layer.weighted->groups.value_or(1);
}

// [batch, positions..., channels, taps...], as a view. A stride or a padding
// that is no literal is guessed, since only the patches' statistics matter.
at::Tensor Patches(const Candidate& layer, at::Tensor input) {
  const at::Tensor& weight = layer.weights[0];
  const int64_t axes = weight.dim() - 2;
  if (input.dim() < weight.dim()) input = input.unsqueeze(0);
  const auto literal = [&](const char* name) {
    std::optional<std::vector<int64_t>> ints =
        layer.base().arg(name).AsInts(axes);
    if (ints && !ints->empty()) ints->resize(axes, ints->front());
    return ints && !ints->empty() ? ints : std::nullopt;
  };
  const std::vector<int64_t> ones(axes, 1);
  const std::vector<int64_t> strides = literal("stride").value_or(ones);
  const std::vector<int64_t> dilations = literal("dilation").value_or(ones);
  std::optional<std::vector<int64_t>> paddings = literal("padding");
  if (layer.base().arg("padding") == Argument("valid")) paddings.emplace(axes);
  const auto reach = [&](int64_t axis) {
    return (dilations[axis] * (weight.size(2 + axis) - 1)) + 1;
  };
  std::vector<int64_t> pads;
  for (int64_t axis = axes; axis-- > 0;) {
    pads.insert(pads.end(), 2, paddings ? (*paddings)[axis] : reach(axis) / 2);
  }
  if (std::ranges::max(pads) > 0) input = at::constant_pad_nd(input, pads);
  for (int64_t axis = 0; axis < axes; ++axis) {
    input = input.unfold(2 + axis, reach(axis), strides[axis])
                .slice(-1, 0, std::nullopt, dilations[axis]);
  }
  return input.movedim(1, 1 + axes);
}

// `count` numbers below `total`. Steps of its golden section leave no pattern
// that an image's rows could share.
at::Tensor Scatter(int64_t count, int64_t total, int64_t seed) {
  auto step = static_cast<int64_t>(0.618034 * static_cast<double>(total));
  while (std::gcd(step, total) != 1) ++step;
  return at::arange(seed * count, (seed + 1) * count, at::kLong)
      .remainder_(total)
      .mul_(step)
      .remainder_(total);
}

}  // namespace

int64_t InputChannels(const Candidate& layer) {
  if (layer.is_linear())
    return layer.weights[0].size(1 - layer.weighted->output_axis());
  return layer.weights[0].size(1) * Groups(layer);
}

at::Tensor AsMatrices(const Candidate& layer, const at::Tensor& weight) {
  if (layer.is(Role::Kind::kMatrixProduct)) return weight.t().unsqueeze(0);
  return weight.reshape({Groups(layer), weight.size(0) / Groups(layer), -1});
}

at::Tensor AsWeight(const Candidate& layer, const at::Tensor& matrices) {
  if (layer.is(Role::Kind::kMatrixProduct)) return matrices[0].t();
  return matrices.reshape(layer.weights[0].sizes());
}

at::Tensor ByColumn(const Candidate& layer, const at::Tensor& by_channel) {
  const at::Tensor& weight = layer.weights[0];
  const int64_t taps = weight.numel() / (weight.size(0) * weight.size(1));
  return by_channel.unsqueeze(1)
      .expand({-1, taps})
      .reshape({Groups(layer), 1, -1});
}

at::Tensor InputRows(const Candidate& layer, const at::Tensor& input,
                     int64_t most_rows, int64_t seed) {
  at::Tensor rows = layer.is_linear() ? input.reshape({-1, input.size(-1)})
                                      : Patches(layer, input);
  const int64_t leading = layer.is_linear() ? 1 : layer.weights[0].dim() - 1;
  const int64_t total = c10::multiply_integers(rows.sizes().slice(0, leading));
  if (total > most_rows) {
    at::Tensor picked = Scatter(most_rows, total, seed);
    std::vector<std::optional<at::Tensor>> places(leading);
    for (int64_t axis = leading; axis-- > 0;) {
      places[axis] = picked.remainder(rows.size(axis));
      picked = picked.floor_divide(rows.size(axis));
    }
    rows = rows.index(c10::List<std::optional<at::Tensor>>(places));
  }
  return rows.to(at::kFloat)
      .reshape({std::min(total, most_rows), Groups(layer), -1})
      .transpose(0, 1)
      .contiguous();
}

}  // namespace graft::quantizer
