// Which calls of one graph stand for which of another.

#ifndef GRAFT_WORKFLOWS_DIFF_PAIRING_H_
#define GRAFT_WORKFLOWS_DIFF_PAIRING_H_

#include <array>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "graft/ir/graph.h"

namespace graft::diffing {

// One of each, for the model before and the model after.
template <typename T>
using Both = std::array<T, 2>;

// The calls of layers that some call of either model stands for together. The
// end of a block counts as a call, and one that only encodes or decodes does
// not.
struct Group {
  std::vector<std::string> layers = {};
  std::vector<Both<const Node*>> pairs = {};  // Of one operator.
  Both<std::vector<const Node*>> unpaired = {};
};

class Pairing {
 public:
  explicit Pairing(Both<const Graph*> graphs);

  const std::vector<Group>& groups() const { return groups_; }
  bool IsConstant(const Node& node) const { return constants_.contains(&node); }
  // It is part of a quantize, a dequantize, or the spelling of either.
  bool IsCoding(const Node& node) const { return coding_.contains(&node); }

  // Where `value` comes from, in words that are the same in both models if that
  // is: "input 0", "layer1.0.conv1". It looks through the calls that the other
  // model has nothing for. Empty for a constant that has no partner.
  std::string SourceOf(const Value* value) const;

 private:
  void Pair(const Both<std::vector<const Node*>>& calls, Group& group);

  std::vector<Group> groups_;
  absl::flat_hash_set<const Node*> constants_;
  absl::flat_hash_set<const Node*> coding_;
  // The group's name, and whether all of its calls are paired.
  absl::flat_hash_map<const Node*, std::pair<std::string, bool>> sources_;
};

}  // namespace graft::diffing

#endif  // GRAFT_WORKFLOWS_DIFF_PAIRING_H_
