// Scaling and shifting the channels of a tensor. These may throw, as LibTorch
// does.

#ifndef GRAFT_WEIGHTS_CHANNEL_MAP_H_
#define GRAFT_WEIGHTS_CHANNEL_MAP_H_

#include <ATen/core/Tensor.h>

namespace graft {

// y ↦ y·scale + shift. Both are float64, with one element, or one for each
// channel. An undefined tensor leaves that step out.
struct ChannelMap {
  at::Tensor scale = {};
  at::Tensor shift = {};
};

// `first`, and then `second`.
ChannelMap Compose(const ChannelMap& first, const ChannelMap& second);

// What a BatchNorm with running statistics does along axis 1:
//
//   scale = weight / sqrt(variance + epsilon)    shift = bias − mean·scale
//
// The tensors have one length. `weight` and `bias` may be undefined.
ChannelMap BatchNormMap(const at::Tensor& mean, const at::Tensor& variance,
                        double epsilon, const at::Tensor& weight,
                        const at::Tensor& bias);

}  // namespace graft

#endif  // GRAFT_WEIGHTS_CHANNEL_MAP_H_
