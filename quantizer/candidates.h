// The layers of a float graph that could be quantized, and what they read.

#ifndef GRAFT_QUANTIZER_CANDIDATES_H_
#define GRAFT_QUANTIZER_CANDIDATES_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "graft/ir/graph.h"
#include "graft/ops/weighted_layer.h"
#include "graft/quant_patterns/fused_groups.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::quantizer {

// In an observer's metadata: Site::channel_axis.
inline constexpr absl::string_view kChannelAxisKey = "observer_axis";

// A tensor at a place where it can be observed, or quantized. Its readers all
// see it as it is there: one that comes after a write has a site of its own.
struct Site {
  std::string name;
  Value* value = nullptr;
  Node* position = nullptr;         // New nodes go in front of this.
  bool follows_definition = false;  // Else a write may lie between.
  // Counted from the end, so negative. That of its first reader with a weight.
  std::optional<int64_t> channel_axis = {};
};

struct Read {
  Node* reader = nullptr;
  size_t site = 0;
  bool overwrites = false;  // As `add_` does. Nothing reads the tensor later.
};

// A fused group that has a role, or the lookup in an embedding table.
struct Candidate {
  Node& base() const { return *group.base; }
  // It multiplies its input by a weight, which a lookup does not.
  bool has_weight() const { return weighted.has_value(); }
  bool stores_weight() const { return has_weight() || is_table; }
  // Its weights are float16 or bfloat16, as its input and its result are.
  bool is_half() const {
    return !weights.empty() && weights[0].element_size() == 2;
  }
  // Its weight is a matrix whose rows can be cut into groups.
  bool can_group() const {
    return obstacle.empty() && (is_table || is_linear()) &&
           weights[0].dim() == 2;
  }
  bool is(Role::Kind kind) const { return role.kind == kind; }
  bool is_linear() const { return weighted && weighted->is_linear(); }
  // Where it has `weights`. A recurrent layer's is a list.
  Argument weight_argument() const;
  // The axis of its input that a convolution or a linear layer sums over.
  int64_t channel_axis() const {
    return weighted->channel_axis(weights[0].dim());
  }

  std::string name;                 // Unique.
  std::vector<std::string> layers;  // `name` first.
  FusedGroup group;
  Role role;
  std::optional<WeightedLayer> weighted = {};  // If the role has a weight.
  std::string obstacle = {};  // Why a layer with a weight must stay in float.
  // The weight, or all that is in a recurrent layer's list.
  std::vector<at::Tensor> weights = {};
  std::optional<at::Tensor> bias = {};  // If it is a constant.
  std::vector<Read> inputs = {};
  // What the later nodes of the group read from outside it.
  std::vector<Read> residuals = {};
  bool is_table = false;
  // The indices of the layers with this very weight, itself among them.
  std::vector<size_t> sharers = {};
  bool tied_to_table = false;  // One of several sharers is a table.
};

struct Candidates {
  std::vector<Candidate> layers;  // In the order of their last nodes.
  std::vector<Site> sites;
};

// `graph` has no observers. Equal graphs give equal names.
Candidates FindCandidates(const Graph& graph, const PatternTable& patterns);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_CANDIDATES_H_
