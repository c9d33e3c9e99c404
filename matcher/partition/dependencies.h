#ifndef GRAFT_MATCHER_PARTITION_DEPENDENCIES_H_
#define GRAFT_MATCHER_PARTITION_DEPENDENCIES_H_

#include <cstdint>
#include <limits>
#include <vector>

#include "absl/types/span.h"
#include "graft/ir/graph.h"

namespace graft::partition {

inline constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();

bool IsCall(const Node& node);

// Which calls of a graph's body must run before which. A call is known by its
// position among them. Any order that respects this gives the same results and
// the same state.
class Dependencies {
 public:
  explicit Dependencies(const Graph& graph);

  absl::Span<const Node* const> calls() const { return calls_; }
  // kNone for a node that is no call of the body.
  uint32_t PositionOf(const Node& node) const { return positions_[node.id()]; }
  // Earlier calls, possibly repeated.
  absl::Span<const uint32_t> Before(uint32_t call) const {
    return {edges_.data() + starts_[call], starts_[call + 1] - starts_[call]};
  }
  // True if it has no effect, and depends on attributes alone.
  bool IsPreparation(uint32_t call) const { return preparation_[call]; }

 private:
  std::vector<const Node*> calls_;
  std::vector<uint32_t> positions_;  // By node id.
  std::vector<size_t> starts_ = {0};
  std::vector<uint32_t> edges_;
  std::vector<bool> preparation_;
};

}  // namespace graft::partition

#endif  // GRAFT_MATCHER_PARTITION_DEPENDENCIES_H_
