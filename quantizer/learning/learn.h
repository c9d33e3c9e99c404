// Learns the rounding of weights by gradient descent, block by block.

#ifndef GRAFT_QUANTIZER_LEARNING_LEARN_H_
#define GRAFT_QUANTIZER_LEARNING_LEARN_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/weights/encoded_weight.h"

namespace graft::learning {

// A convolution or a linear layer in the graph's body.
struct Pupil {
  // The names, in both models, of its result and of its fused group's.
  std::string result;
  std::string group_result;
  size_t weight_argument = 0;
  std::optional<size_t> bias_argument = {};  // If its bias may change.
  int64_t channel_axis = -1;
  std::function<at::Tensor()> exact;  // Gives what `weight` is a rounding of.

  // What it has in the quantized model, and then what it has learned.
  EncodedWeight weight = {};
  at::Tensor bias = {};
};

// Each block of `quantized` is fed by the blocks before it as they end up, and
// learns to give what `original` has at its end. It keeps its integers, scales
// and biases unless the new ones do better on `data`. Only what lies between
// two blocks is kept of each call. May throw.
absl::Status LearnRounding(
    const Model& original, const Model& quantized, const Dataset& data,
    absl::Span<Pupil> pupils,
    absl::FunctionRef<void(size_t done, size_t total)> progress);

}  // namespace graft::learning

#endif  // GRAFT_QUANTIZER_LEARNING_LEARN_H_
