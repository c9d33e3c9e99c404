#ifndef GRAFT_NUMERIC_SUITE_COSTS_H_
#define GRAFT_NUMERIC_SUITE_COSTS_H_

#include "absl/status/status.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/comparison.h"
#include "graft/runtime/tuned/plan.h"

namespace graft {

// Times a copy of `other`, the second model of `comparison`, on the tuned
// engine and fills in each layer's latency and kernel. Layers that share a
// kernel all name it, and the first has its time.
absl::Status AddCosts(const Model& other, const Values& inputs,
                      Comparison& comparison);
// The same, from a plan that Engine::Profile() gave.
void AddCosts(const Plan& plan, Comparison& comparison);

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_COSTS_H_
