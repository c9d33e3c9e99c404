// What checking a rule needs to know of operators.

#ifndef GRAFT_WORKFLOWS_CHECK_OPERATORS_H_
#define GRAFT_WORKFLOWS_CHECK_OPERATORS_H_

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "graft/ir/node.h"

namespace graft::checking {

// True if it may add many numbers up, in an order that PyTorch leaves open.
bool MaySum(const Node& call);

// True if its one purpose is to give the same elements in memory of their own.
bool IsCopy(const Node& call);

// True if Python lets a number stand for the tensor `parameter`.
bool TakesNumberFor(const Node& call, absl::string_view parameter);

// The targets that "aten.softmax" stands for, in order.
std::vector<std::string> OverloadsOf(absl::string_view op);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_OPERATORS_H_
