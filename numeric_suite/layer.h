// What the Numeric Suite says of a layer before it has run.

#ifndef GRAFT_NUMERIC_SUITE_LAYER_H_
#define GRAFT_NUMERIC_SUITE_LAYER_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>
#include <vector>

namespace graft {

// Calls that run as one in the quantized model, and their float counterparts.
struct Layer {
  enum class Precision : uint8_t {
    kFloat,
    kFloat16,
    kInt8Weights,  // Its inputs stay in float.
    kDynamicInt8,
    kInt8,
    kBfloat16,  // The tuned engine rounds both factors.
    // Weights with a scale for each group of neighbours.
    kGroupedInt8,
    kGroupedInt4,
  };

  // In the float model: "layer1.0.conv1". `graft quantize` knows it too.
  std::string name;
  // Its operators in the float model, the principal one first: {"conv2d",
  // "relu"}.
  std::vector<std::string> operators = {};
  // All that it stands for in the float model, and in the other one.
  std::vector<std::string> fused = {};
  std::vector<std::string> other_fused = {};
  Precision precision = Precision::kFloat;  // In the other model.
};

// One weight of a layer, as real numbers in one layout. The tensors may be the
// models' own, so do not write them.
struct WeightPair {
  // As in the float module's state_dict: "fc1.weight", "lstm.weight_hh_l0".
  std::string name;
  // The key that PyTorch's compare_weights gives it: "conv.weight",
  // "fc1._packed_params._packed_params". An LSTM layer's matrices share one.
  std::string pytorch_key;
  at::Tensor reference;  // With whatever the other model has folded into it.
  at::Tensor other;      // Dequantized.
};

// A call that nothing could be compared with.
struct UnmatchedLayer {
  enum class Side : uint8_t { kReference, kOther };

  std::string name;
  std::string op;
  Side side = Side::kReference;
  std::string reason = {};
};

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_LAYER_H_
