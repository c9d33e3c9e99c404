// The backtracking search behind FindMatches() and the rewriter.

#ifndef GRAFT_MATCHER_SEARCH_H_
#define GRAFT_MATCHER_SEARCH_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "graft/ir/effects.h"
#include "graft/ir/graph.h"
#include "graft/matcher/calls.h"
#include "graft/matcher/matcher.h"
#include "graft/matcher/pattern_plan.h"

namespace graft {

// Tells which of many patterns could start at a node of one graph.
class RootIndex {
 public:
  // `patterns` must outlive the index.
  explicit RootIndex(absl::Span<const Pattern> patterns)
      : patterns_(patterns) {}

  // Their positions, ascending; valid until the next call.
  absl::Span<const size_t> PatternsAt(const Node& node);

 private:
  std::vector<size_t> Select(const Node& node) const;

  absl::Span<const Pattern> patterns_;
  // A graph interns its targets, so an address stands for one.
  absl::flat_hash_map<const std::string*, std::vector<size_t>> by_function_;
  std::vector<size_t> for_other_kinds_;
};

// Searches one graph, a root at a time, on one budget of steps. It keeps its
// own stack, so a pattern may be of any depth. The graph may be edited between
// searches.
class Search {
 public:
  // `effects` may be null if no pattern has a predicate.
  Search(const Graph& graph, const Effects* effects, int64_t max_steps)
      : graph_(graph), effects_(effects), max_steps_(max_steps) {}

  // Later matches will not contain `node`.
  void Exclude(const Node& node);
  // Later matches will not contain a node that the graph does not have yet.
  void ExcludeNewNodes() { first_new_id_ = graph_.node_id_limit(); }

  // Shows `visit` the matches whose root is `root`, until it returns false,
  // which it must do if it has changed the graph. If `miss` is given, it gets
  // the failure that came furthest.
  absl::Status ForEachMatchAt(Node* root, const Pattern& pattern,
                              size_t pattern_index,
                              absl::FunctionRef<bool(Match&)> visit,
                              Miss* miss = nullptr);

 private:
  // The alternatives of one step.
  struct Frame {
    std::vector<Node*> candidates;
    size_t next = 0;  // Each candidate has two: as it is, then swapped.
    size_t trail_size = 0;
  };

  void Enter(size_t depth);
  void Guess(const PatternStep& step, std::vector<Node*>& candidates);
  bool Advance(size_t depth);
  bool Pair(const PatternStep& step, Node* node, bool swapped);
  bool Unify(const Node& user, const ArgumentPair& pair);
  bool BindInput(const Node& user, const ArgumentPair& pair);
  bool BindResult(const Node& user, const ArgumentPair& pair);
  bool Claim(const Node& pattern_node, Node* node);
  void Undo(size_t trail_size);
  Match Assemble(const Pattern& pattern, size_t pattern_index) const;

  // The conditions on a whole match.
  bool InputsAreOutside();
  bool NothingLeaks();
  bool OutputsAgree();
  bool SatisfiesPredicates();
  bool FormsNoCycle();

  Node* Partner(const Node& pattern_node) const {
    return partners_[pattern_node.id()];
  }
  Argument Binding(const Value& pattern_value) const;
  bool IsClaimed(const Node& node) const { return claimed_[node.id()]; }
  bool IsExcluded(const Node& node) const;
  void Spend(int64_t steps);
  bool exhausted() const { return steps_ > max_steps_; }
  // Records a miss, if one is wanted and this is the nearest. Returns false.
  bool Fail(const Node& node, absl::FunctionRef<std::string()> reason);
  bool FailArgument(const Node& user, const ArgumentPair& pair,
                    absl::FunctionRef<std::string()> expected);

  const Graph& graph_;
  const Effects* effects_;
  int64_t max_steps_;
  int64_t steps_ = 0;
  std::vector<bool> excluded_;  // By the graph's node id, as is the next.
  std::vector<bool> claimed_;
  size_t first_new_id_ = std::numeric_limits<size_t>::max();

  // The search at one root.
  const PatternPlan* plan_ = nullptr;
  Node* root_ = nullptr;
  Miss* miss_ = nullptr;
  int64_t free_steps_ = 0;
  size_t depth_ = 0;
  std::vector<Frame> frames_;
  std::vector<Node*> partners_;  // By the pattern's node id, as is the next.
  std::vector<const Argument*> inputs_;
  std::vector<const Node*> trail_;  // The pattern's nodes, as they were bound.
};

// Program order, for sorting.
inline bool ComesBefore(const Node* a, const Node* b) {
  return a->IsBefore(*b);
}

}  // namespace graft

#endif  // GRAFT_MATCHER_SEARCH_H_
