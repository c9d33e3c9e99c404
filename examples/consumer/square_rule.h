#ifndef SQUARE_RULE_H_
#define SQUARE_RULE_H_

#include "absl/status/statusor.h"
#include "graft/ir/graph.h"
#include "graft/rewriter/rule.h"

// Replaces `x ** 2` by `x * x`.
absl::StatusOr<graft::Rule> SquareRule(const graft::SchemaRegistry& schemas);

// Applies that rule, and returns how many squares there were.
absl::StatusOr<int> ExpandSquares(graft::Graph& graph);

#endif  // SQUARE_RULE_H_
