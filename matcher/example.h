#ifndef GRAFT_MATCHER_EXAMPLE_H_
#define GRAFT_MATCHER_EXAMPLE_H_

#include <cstddef>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graft/ir/graph.h"
#include "graft/matcher/pattern.h"

namespace graft {

// One of the plain graphs that `pattern` stands for, for a tool that tests
// rules. `choose(n)` picks each alternative, whether each optional step is
// there (0 if so), and how many there are of each repetition, from 0 to n - 1.
//
// Values keep their names, and the further copies of %v are %v.1, %v.2 and so
// on. Inputs keep their types and defaults; those that nothing reads are left
// out. A family stays a call of its name. Conditions play no part.
absl::StatusOr<Graph> ExampleOf(const Pattern& pattern,
                                absl::FunctionRef<size_t(size_t)> choose);

}  // namespace graft

#endif  // GRAFT_MATCHER_EXAMPLE_H_
