// A replacement graph, checked against its pattern once for all matches.

#ifndef GRAFT_REWRITER_BLUEPRINT_H_
#define GRAFT_REWRITER_BLUEPRINT_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "graft/ir/graph.h"
#include "graft/matcher/pattern.h"
#include "graft/rewriter/rule.h"

namespace graft {

struct Blueprint {
  static absl::StatusOr<Blueprint> Create(const Pattern& pattern, Graph graph,
                                          ReplacementOptions options);

  // True if `value` has a copy for each element of the pattern's `many`.
  bool Varies(const Value& value) const { return varies[value.id()]; }
  // The %v of `[%v]` if it varies.
  const Value* SpreadValue(const Argument& list) const;
  bool IsChoice(const Node& node) const {
    return options.by_name && node.target() == kIfElse;
  }

  Graph graph;
  ReplacementOptions options;
  // For an input, the value of the pattern, or else the formula, that gives it.
  absl::flat_hash_map<const Node*, const Value*> captures = {};
  absl::flat_hash_map<const Node*, Formula> formulas = {};
  // For an attribute, or a call of a family, the pattern's that it stands for.
  absl::flat_hash_map<const Node*, const Node*> counterparts = {};
  // The pattern's constants that the replacement does not take over.
  std::vector<const Node*> dropped_attributes = {};
  std::vector<bool> varies = {};  // By value id.
  // By node id: the call is made once for each element.
  std::vector<bool> repeats = {};
  bool has_choices = false;
};

}  // namespace graft

#endif  // GRAFT_REWRITER_BLUEPRINT_H_
