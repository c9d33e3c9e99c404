#ifndef GRAFT_RUNTIME_TUNED_LOWERING_LOWER_H_
#define GRAFT_RUNTIME_TUNED_LOWERING_LOWER_H_

#include <optional>

#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/lowering/program.h"
#include "graft/runtime/tuned/lowering/weight_cache.h"
#include "graft/runtime/tuned/options.h"
#include "graft/runtime/tuned/tracing/tracer.h"

namespace graft::tuned {

// Gives each operation of `dataflow` a kernel. If some turn out to have none,
// adds their nodes to `declined` and returns nothing: trace again. For
// `describes`, see ProgramBuilder.
std::optional<Program> Lower(const Dataflow& dataflow,
                             const EngineOptions& options, WeightCache& cache,
                             bool describes, Declined& declined);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_LOWERING_LOWER_H_
