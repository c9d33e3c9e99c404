// A pattern, compiled to the order in which a search takes its nodes.

#ifndef GRAFT_MATCHER_PATTERN_PLAN_H_
#define GRAFT_MATCHER_PATTERN_PLAN_H_

#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "graft/ir/graph.h"
#include "graft/matcher/pattern.h"

namespace graft {

// Pairs one call or attribute of the pattern with a node of the graph.
struct PatternStep {
  const Node* node = nullptr;
  const Family* family = nullptr;
  // No earlier step reads its results, so its partner has to be guessed.
  bool guessed = false;
  // Its operands that earlier steps have bound. The partner reads them too.
  std::vector<const Value*> bound_operands = {};
};

struct PatternPlan {
  Graph graph;
  PatternOptions options;

  // The first is the root's.
  std::vector<PatternStep> steps = {};
  // The calls that nothing in the pattern reads, in the order of the outputs.
  std::vector<const Node*> sinks = {};
  // True if a search meets the matches at one root in the program order of
  // their sinks.
  bool finds_in_order = true;
  // The longest chain of nodes.
  int depth = 0;

  std::vector<Value*> inputs = {};
  std::map<std::string, const Value*, std::less<>> dictionary = {};
  // By value id: true for the outputs and the shared values.
  std::vector<bool> readable_outside = {};
  std::vector<std::pair<const Value*, const Predicate*>> predicates = {};
};

}  // namespace graft

#endif  // GRAFT_MATCHER_PATTERN_PLAN_H_
