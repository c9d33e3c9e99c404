#ifndef GRAFT_FREEZING_PASSES_FOLDABLE_LAYER_H_
#define GRAFT_FREEZING_PASSES_FOLDABLE_LAYER_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "graft/ir/builder.h"
#include "graft/ir/effects.h"
#include "graft/ops/weighted_layer.h"
#include "graft/weights/channel_map.h"

namespace graft {

// The constant, dense, floating-point tensor that `argument` is. A refusal
// names it as `what`.
absl::StatusOr<at::Tensor> FoldableTensor(const Argument& argument,
                                          const Effects& effects,
                                          absl::string_view what);

// A convolution or a linear layer with constant weights. It is linear in them,
// so for each output channel c:
//
//   (W[c]∗x + b[c])·scale[c] + shift[c] = (W[c]·scale[c])∗x + (b[c]·scale[c] +
//   shift[c])
class FoldableLayer {
 public:
  // Refuses, with the reason, a node whose weights cannot be changed.
  static absl::StatusOr<FoldableLayer> Of(const Node& node,
                                          const Effects& effects);

  Value* input() const { return view_.input().value(); }
  const at::Tensor& weight() const { return weight_; }
  const at::Tensor& bias() const { return bias_; }  // Undefined if it has none.
  bool convolves() const { return view_.convolves(); }
  int64_t channels() const { return channels_; }
  // The rank of a result whose channels are its axis 1.
  int64_t batched_rank() const { return weight_.dim(); }

  // Builds the layer followed by `map` as one call on `input`, with new
  // tensors. Refuses weights that would leave the range of their dtype.
  //
  // LibTorch sums the products of a float16 or bfloat16 layer in float32, so to
  // round its weights anew can cost thousands of times what its own arithmetic
  // does. Hence `may_round_half_weights`.
  absl::StatusOr<Value*> BuildFolded(Builder& builder, Value* input,
                                     const ChannelMap& map,
                                     bool may_round_half_weights) const;

 private:
  FoldableLayer() = default;

  // `scale`, shaped to multiply the weight.
  at::Tensor AlongOutputChannels(const at::Tensor& scale) const;

  WeightedLayer view_;
  at::Tensor weight_;
  at::Tensor bias_;
  int64_t channels_ = 0;
};

}  // namespace graft

#endif  // GRAFT_FREEZING_PASSES_FOLDABLE_LAYER_H_
