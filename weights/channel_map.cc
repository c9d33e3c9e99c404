#include "graft/weights/channel_map.h"

namespace graft {

ChannelMap Compose(const ChannelMap& first, const ChannelMap& second) {
  ChannelMap map = first;
  if (second.scale.defined()) {
    map.scale =
        map.scale.defined() ? map.scale.mul(second.scale) : second.scale;
    if (map.shift.defined()) map.shift = map.shift.mul(second.scale);
  }
  if (second.shift.defined()) {
    map.shift =
        map.shift.defined() ? map.shift.add(second.shift) : second.shift;
  }
  return map;
}

ChannelMap BatchNormMap(const at::Tensor& mean, const at::Tensor& variance,
                        double epsilon, const at::Tensor& weight,
                        const at::Tensor& bias) {
  const auto wide = [](const at::Tensor& tensor) {
    return tensor.to(at::kDouble).flatten();
  };
  ChannelMap map = {.scale = wide(variance).add(epsilon).sqrt().reciprocal()};
  if (weight.defined()) map.scale.mul_(wide(weight));
  map.shift = wide(mean).mul(map.scale).neg_();
  if (bias.defined()) map.shift.add_(wide(bias));
  return map;
}

}  // namespace graft
