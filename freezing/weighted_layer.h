#ifndef GRAFT_FREEZING_WEIGHTED_LAYER_H_
#define GRAFT_FREEZING_WEIGHTED_LAYER_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "graft/ir/builder.h"
#include "graft/ir/effects.h"

namespace graft {

// y ↦ y·scale + shift. Both are float64, with one element, or one for each
// channel. An undefined tensor leaves that step out.
struct ChannelMap {
  at::Tensor scale = {};
  at::Tensor shift = {};
};

// Which folds may round a layer's weights anew. LibTorch sums the products of a
// float16 or bfloat16 layer in float32, so to round its weights can cost
// thousands of times what its own arithmetic does. In wider dtypes the two are
// alike.
enum class Rounding : uint8_t { kAnyDtype, kWideDtypesOnly };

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
class WeightedLayer {
 public:
  // Refuses, with the reason, a node whose weights cannot be changed.
  static absl::StatusOr<WeightedLayer> Of(const Node& node,
                                          const Effects& effects);

  Value* input() const { return node_->arg(input_index_).value(); }
  const at::Tensor& weight() const { return weight_; }
  const at::Tensor& bias() const { return bias_; }  // Undefined if it has none.
  int64_t channels() const { return channels_; }
  // The rank of a result whose channels are its axis 1.
  int64_t batched_rank() const { return weight_.dim(); }

  // Builds the layer followed by `map` as one call on `input`, with new
  // tensors. Refuses weights that would leave the range of their dtype.
  absl::StatusOr<Value*> BuildFolded(Builder& builder, Value* input,
                                     const ChannelMap& map,
                                     Rounding rounding) const;

 private:
  WeightedLayer() = default;

  // `scale`, shaped to multiply the weight.
  at::Tensor AlongOutputChannels(const at::Tensor& scale) const;

  const Node* node_ = nullptr;
  size_t input_index_ = 0;
  size_t weight_index_ = 1;
  size_t bias_index_ = 2;
  at::Tensor weight_;
  at::Tensor bias_;
  int64_t channels_ = 0;
  // Set if the weight is [inputs, outputs / groups, ...], not [outputs, ...].
  std::optional<int64_t> transposed_groups_;
};

}  // namespace graft

#endif  // GRAFT_FREEZING_WEIGHTED_LAYER_H_
