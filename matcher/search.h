// The backtracking search behind FindMatches() and the rewriter.

#ifndef GRAFT_MATCHER_SEARCH_H_
#define GRAFT_MATCHER_SEARCH_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "graft/ir/effects.h"
#include "graft/ir/graph.h"
#include "graft/matcher/calls.h"
#include "graft/matcher/matcher.h"
#include "graft/matcher/pattern_plan.h"

namespace graft {

// Searches one graph, a root at a time, on one budget of steps. It keeps its
// own stack, so a pattern may be of any depth. The graph may be edited between
// searches.
//
// It works from the root towards the inputs. Pairing a call binds the makers of
// its operands, and each of those becomes a goal on an agenda. A goal has
// choices: the order of operands, an alternative, whether a step is there.
class Search {
 public:
  // `effects` may be null if no pattern has a predicate or a condition.
  Search(const Graph& graph, const Effects* effects, int64_t max_steps)
      : graph_(graph), effects_(effects), max_steps_(max_steps) {}

  // Later matches will not contain `node`.
  void Exclude(const Node& node);
  bool IsExcluded(const Node& node) const;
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
  static constexpr size_t kNone = std::numeric_limits<size_t>::max();

  // What a node of the pattern stands for, in one element.
  struct Slot {
    Node* partner = nullptr;
    const Argument* found = nullptr;  // For an input or a flexible step.
  };
  struct Goal {
    const PatternStep* step = nullptr;
    size_t element = 0;
    const Argument* found = nullptr;  // For a flexible step.
    size_t repetition = 0;
    size_t next = kNone;  // The rest of the agenda, in goals_.
  };
  // A matched node.
  struct Claim {
    const PatternStep* step;
    size_t element;
    Node* node;
  };
  // A state that the search can return to.
  struct Mark {
    size_t trail = 0;
    size_t claims = 0;
    size_t goals = 0;
    size_t agenda = kNone;
    size_t guesses = 0;
    size_t count = kNone;
    int paired = 0;
  };
  // The choices of one goal, or the candidates of one guess.
  struct Frame {
    Goal goal;
    bool is_guess = false;
    std::vector<Node*> candidates;
    Argument guessed;  // The present candidate's result.
    size_t next = 0;
    Mark mark;
  };

  // The shape: search.cc.

  // Meets the goals in every way, until `complete` returns true. Only then does
  // it return true, and keep what it has bound.
  bool Solve(absl::FunctionRef<bool()> complete);
  bool Enter();
  void Guess(const PatternStep& step, std::vector<Node*>& candidates);
  bool Advance(Frame& frame);
  bool Choose(const Goal& goal, size_t choice);
  bool ChooseAlternative(const Goal& goal, size_t choice);
  bool Repeat(const Goal& goal, Node* node, bool again);
  bool Start(const PatternStep& step, size_t element, Node* node,
             Argument& result);
  bool Pair(const PatternStep& step, size_t element, Node* node, bool swapped);
  bool Unify(const Node& user, const ArgumentPair& pair, size_t element);
  bool UnifyEach(const Node& user, const ArgumentPair& pair);
  bool BindInput(const Node& user, const ArgumentPair& pair, size_t element);
  bool BindResult(const Node& user, const ArgumentPair& pair, size_t element);
  bool BindFlexible(const Node& user, const ArgumentPair& pair, size_t element);
  bool SetCount(const Node& user, size_t count);
  bool Take(const PatternStep& step, size_t element, Node* node);
  void Push(Goal goal);
  size_t IndexOf(const Node& pattern_node, size_t element) const;
  Slot SlotOf(const Node& pattern_node, size_t element) const;
  void Bind(const Node& pattern_node, size_t element, Slot slot);
  Argument Binding(const Value& pattern_value, size_t element) const;
  Mark Here() const;
  void Undo(const Mark& mark);

  // What makes a match as large as it can be: search_extent.cc.

  bool GatherSiblings();
  std::vector<Node*> SiblingCandidates();
  bool IsFitSibling(size_t element, size_t first_claim);
  bool DependsOnMatch(size_t element);
  bool IsPartOfLongerMatch(const Match& match);

  // The conditions on a whole match: search_checks.cc.

  bool Finish(absl::FunctionRef<bool(Match&)> visit);
  Match Assemble(absl::Span<const size_t> elements) const;
  bool InputsAreOutside(size_t element);
  bool NothingLeaks(absl::Span<const Claim> claims);
  bool OutputsAgree(const Match& match);
  // With `partial`, the match has only some of its siblings.
  bool SatisfiesConditions(const Match& match, bool partial);
  bool FormsNoCycle(const Match& match);

  bool IsClaimed(const Node& node) const { return claimed_[node.id()]; }
  void Spend(int64_t steps);
  bool stopped() const { return steps_ > max_steps_ || !error_.ok(); }
  // "relu at act matched, but ", of the root.
  std::string Matched() const;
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
  size_t first_new_id_ = kNone;
  // Looks for a longer match on behalf of this search, which is its `outer_`.
  std::unique_ptr<Search> inner_;
  const Search* outer_ = nullptr;

  // The search at one root.
  const Pattern* pattern_ = nullptr;
  const PatternPlan* plan_ = nullptr;
  size_t pattern_index_ = 0;
  Node* root_ = nullptr;
  Argument root_result_;
  Miss* miss_ = nullptr;
  absl::Status error_;
  int64_t free_steps_ = 0;
  std::deque<Frame> frames_;  // A deque, since slots point into its frames.
  size_t depth_ = 0;          // The frames in use.
  const PatternStep* step_ = nullptr;  // The one being tried.

  std::vector<Slot> slots_;    // See IndexOf().
  std::vector<size_t> trail_;  // The slots, as they were bound.
  std::vector<Claim> claims_;
  std::vector<Goal> goals_;
  size_t agenda_ = kNone;  // The next goal, in goals_.
  size_t guesses_ = 0;     // Those of the plan's that have been made.
  size_t count_ = kNone;   // Of the elements of `many`, once known.
  int paired_ = 0;         // Calls and attributes, for Miss::matched.
};

}  // namespace graft

#endif  // GRAFT_MATCHER_SEARCH_H_
