#ifndef GRAFT_RUNTIME_TUNED_LOWERING_LOWER_FALLBACK_H_
#define GRAFT_RUNTIME_TUNED_LOWERING_LOWER_FALLBACK_H_

#include <string>

#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/lowering/program_builder.h"
#include "graft/runtime/tuned/plan.h"

namespace graft::tuned {

PlanStep DescribeFallback(const Node& node, std::string reason);

// Adds a step in which LibTorch runs `operation`, which is a Fallback and the
// one at hand. It reads its inputs in whatever layout they are.
void LowerFallback(const Operation& operation, ProgramBuilder& builder);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_LOWERING_LOWER_FALLBACK_H_
