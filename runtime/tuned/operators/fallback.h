// The calls that LibTorch runs.

#ifndef GRAFT_RUNTIME_TUNED_OPERATORS_FALLBACK_H_
#define GRAFT_RUNTIME_TUNED_OPERATORS_FALLBACK_H_

#include <string>

#include "graft/ir/node.h"
#include "graft/runtime/tuned/plan.h"

namespace graft::tuned {

PlanStep DescribeFallback(const Node& node, std::string reason);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_FALLBACK_H_
