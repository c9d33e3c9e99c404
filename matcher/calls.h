// How one node of a pattern compares with one node of a graph.

#ifndef GRAFT_MATCHER_CALLS_H_
#define GRAFT_MATCHER_CALLS_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "graft/ir/node.h"
#include "graft/matcher/pattern_plan.h"

namespace graft {

// True if `node` has the operator, class or kind of attribute that `step` asks
// for.
bool HasOperator(const PatternStep& step, const Node& node);

// The same for any of the operators that `step` may begin with.
bool MayStandFor(const PatternStep& step, const Node& node);

// False if no partner of `step` commutes.
bool MayCommute(const PatternStep& step);
// True if the first two arguments of `node` differ and may change places.
bool Commutes(const Node& node);

// An argument of the pattern, and the graph's in the same place.
struct ArgumentPair {
  const Argument* wanted;
  const Argument* found;
  absl::string_view name;  // Of the parameter; empty if it has none.
  absl::string_view type;  // Likewise.
};

enum class Pairing : uint8_t { kAccepted, kRejected, kDifferentSignature };

// Visits the pairs that have to agree for `node` to be the partner of `step`,
// until `accept` rejects one. `swapped` crosses the first two.
Pairing PairArguments(const PatternStep& step, const Node& node, bool swapped,
                      absl::FunctionRef<bool(const ArgumentPair&)> accept);

// True if two literals mean the same to a parameter of `type`: an `int[2]`
// takes 3 for [3, 3], and a `float` takes 1 for 1.0.
bool SameLiteral(const Argument& a, const Argument& b, absl::string_view type);

// For messages: "conv2d at layer1.0.conv1", "the input %x".
std::string Describe(const Node& node);
// For messages: "conv2d".
std::string DescribeOperator(const Node& node);
// For messages: "mul or div".
std::string DescribeOperators(const PatternStep& step);

// Program order, for sorting.
inline bool ComesBefore(const Node* a, const Node* b) {
  return a->IsBefore(*b);
}

}  // namespace graft

#endif  // GRAFT_MATCHER_CALLS_H_
