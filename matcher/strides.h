// Finds strides, which types do not state, by running the calls that decide
// them. The graph's inputs count as contiguous.

#ifndef GRAFT_MATCHER_STRIDES_H_
#define GRAFT_MATCHER_STRIDES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "graft/ir/node.h"
#include "graft/ir/trial_run.h"

namespace graft {

struct Layout {
  // Empty where it depends on a dynamic size; 0 for an axis of one element.
  std::vector<std::optional<int64_t>> strides;
  bool contiguous = false;
};

// Empty if the calls that decide it are too many, or cannot be tried.
std::optional<Layout> FindLayout(Value& tensor, const TrialRunner& runner);

// The axes of more than one element, from the largest stride to the smallest,
// with the others where they are.
std::vector<int64_t> AxesInMemoryOrder(const TrialRun::Observation& tensor);

}  // namespace graft

#endif  // GRAFT_MATCHER_STRIDES_H_
