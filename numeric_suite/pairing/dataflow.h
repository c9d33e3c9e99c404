#ifndef GRAFT_NUMERIC_SUITE_PAIRING_DATAFLOW_H_
#define GRAFT_NUMERIC_SUITE_PAIRING_DATAFLOW_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/effects.h"
#include "graft/ir/graph.h"
#include "graft/numeric_suite/pairing/weights.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::pairing {

using Nodes = std::vector<const Node*>;

// A graph without its constants, sizes and conversions: what is left is alike
// in a float model and in its quantized form.
class Dataflow {
 public:
  // Both must outlive the result, unedited. May throw.
  Dataflow(const Graph& graph, const PatternTable& patterns);

  const Graph& graph() const { return *graph_; }
  const PatternTable& patterns() const { return *patterns_; }
  const Effects& effects() const { return effects_; }

  // The calls that compute tensors from the model's inputs or state, in order.
  const Nodes& calls() const { return calls_; }
  // False for constants, and for what depends only on them and on sizes.
  bool IsData(const Value& value) const { return data_[value.id()]; }
  // What `value` was before any conversions.
  static const Value* Origin(const Value* value);
  // The origins of the data that `call` reads.
  std::vector<const Value*> InputsOf(const Node& call) const;
  // The calls that read `origin`, in order, each once.
  absl::Span<const Node* const> ReadersOf(const Value& origin) const;
  // The only call that reads a result of `call`, if nothing else does.
  const Node* SoleReader(const Node& call) const;

  // True if a call with weights leads to what `node` reads.
  bool FollowsWeights(const Node& node) const;

  absl::Span<const Node* const> CallsOfLayer(absl::string_view layer) const;
  const Weights& weights(const Node& call) const { return weights_[call.id()]; }

 private:
  const Graph* graph_;
  const PatternTable* patterns_;
  Effects effects_;
  Nodes calls_;
  // By the id of a value, and of a node.
  std::vector<bool> data_;
  std::vector<bool> returned_;
  std::vector<bool> weighted_;
  std::vector<Nodes> readers_;
  std::vector<Weights> weights_;
  absl::flat_hash_map<std::string, Nodes> by_layer_;
};

}  // namespace graft::pairing

#endif  // GRAFT_NUMERIC_SUITE_PAIRING_DATAFLOW_H_
