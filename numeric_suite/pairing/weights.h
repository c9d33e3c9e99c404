// The weights of a call, however the model stores them.

#ifndef GRAFT_NUMERIC_SUITE_PAIRING_WEIGHTS_H_
#define GRAFT_NUMERIC_SUITE_PAIRING_WEIGHTS_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "graft/ir/graph.h"
#include "graft/model/model.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::pairing {

struct Weights {
  bool empty() const { return matrices.empty(); }

  // As reals, and [out, in] for every kind of linear layer. A recurrent layer
  // has several, in the order of its parameters. Biases are left out.
  std::vector<at::Tensor> matrices = {};
  // How the model stores them.
  DType stored = DType::kFloat32;
  int grouped_bits = 0;  // 4 or 8, if they have a scale for each group.
};

// Replaces each dequantized weight of the main method by its value, so that it
// is computed once and WeightsOf() finds it. May throw.
absl::Status DequantizeWeights(Model& model);

// Empty for a call without constant weights. May throw.
Weights WeightsOf(const Node& node, const PatternTable& patterns);

// The cosine between the two, from a sample of their elements; nothing if there
// are none or their shapes differ. May throw.
std::optional<double> Likeness(const Weights& a, const Weights& b);

// For weights whose shapes differ along one axis, as after pruning: the mean
// cosine between a channel of the smaller and its nearest in the larger. May
// throw.
std::optional<double> PrunedLikeness(const Weights& a, const Weights& b);

// True if one of the two likenesses has a value.
bool AreComparable(const Weights& a, const Weights& b);

// A PrunedLikeness() that chance does not reach.
inline constexpr double kPrunedFromOneAnother = 0.9;

}  // namespace graft::pairing

#endif  // GRAFT_NUMERIC_SUITE_PAIRING_WEIGHTS_H_
