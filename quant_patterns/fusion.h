#ifndef GRAFT_QUANT_PATTERNS_FUSION_H_
#define GRAFT_QUANT_PATTERNS_FUSION_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "graft/ir/node.h"
#include "graft/quant_patterns/operator.h"

namespace graft {

using NodeSet = absl::flat_hash_set<const Node*>;

// A chain of operators that run as one, listed from its end.
struct ReversedFusion {
  struct Link {
    bool operator==(const Link&) const = default;

    Operator op;
    size_t operand = 0;  // The argument that the rest of the chain computes.
  };

  // "torch.nn.ReLU() <- torch.nn.Conv2d()"; an operand other than the first
  // shows as "torch.add[1]".
  std::string ToString() const;
  bool operator==(const ReversedFusion&) const = default;

  std::vector<Link> links;
  // The operator that the chain is known by, counted from its start.
  size_t base_index = 0;
};

// True if `fusion` matches the chain that ends at `end`, each node of it takes
// a value of the graph as its operand, and none of them is in `seen`. As in
// PyTorch, other nodes may read the chain's inner values; FindFusedGroups() is
// stricter.
bool EndsFusion(const Node& end, const ReversedFusion& fusion,
                const NodeSet& seen = {});

}  // namespace graft

#endif  // GRAFT_QUANT_PATTERNS_FUSION_H_
