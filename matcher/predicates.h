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
// No value of the graph is in it.
Predicate IsLiteral();
// These two fail where the type does not state the fact.
Predicate HasDType(DType dtype);
Predicate HasRank(int64_t rank);
// A value that exactly one node reads.
Predicate HasOneUser();

}  // namespace graft

#endif  // GRAFT_MATCHER_PREDICATES_H_
