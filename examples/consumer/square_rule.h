#ifndef SQUARE_RULE_H_
#define SQUARE_RULE_H_

#include "absl/status/statusor.h"
#include "graft/ir/graph.h"

// Replaces each `x ** 2` by `x * x`, and returns how many there were.
absl::StatusOr<int> ExpandSquares(graft::Graph& graph);

#endif  // SQUARE_RULE_H_
