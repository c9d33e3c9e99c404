// Tests on what a pattern captures.

#ifndef GRAFT_MATCHER_PREDICATES_H_
#define GRAFT_MATCHER_PREDICATES_H_

#include <cstdint>
#include <functional>
#include <string>

#include "graft/ir/argument.h"
#include "graft/ir/effects.h"
#include "graft/ir/type.h"

namespace graft {

struct Predicate {
  // Completes "%x is not ...": "a constant".
  std::string description;
  std::function<bool(const Argument&, const Effects&)> test;
};

// A literal, a constant attribute that nothing writes, or a list of them.
Predicate IsConstant();
// A parameter, buffer or constant that holds a tensor, which nothing writes.
Predicate IsWeight();
// No value of the graph is in it.
Predicate IsLiteral();
// These two fail where the type does not state the fact.
Predicate HasDType(DType dtype);
Predicate HasRank(int64_t rank);
// A value that exactly one node reads, type assertions apart.
Predicate HasOneUser();

// True for the check of a tensor's dtype that export puts before each cast.
bool IsTypeAssertion(const Node& node);

}  // namespace graft

#endif  // GRAFT_MATCHER_PREDICATES_H_
