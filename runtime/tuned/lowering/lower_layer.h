#ifndef GRAFT_RUNTIME_TUNED_LOWERING_LOWER_LAYER_H_
#define GRAFT_RUNTIME_TUNED_LOWERING_LOWER_LAYER_H_

#include "absl/status/status.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/lowering/program_builder.h"
#include "graft/runtime/tuned/lowering/weight_cache.h"
#include "graft/runtime/tuned/options.h"

namespace graft::tuned {

// Picks a kernel for `operation`, which is a Layer and the one at hand, packs
// its weights and adds its steps. Fails if no kernel suits it.
absl::Status LowerLayer(const Operation& operation,
                        const EngineOptions& options, WeightCache& cache,
                        ProgramBuilder& builder);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_LOWERING_LOWER_LAYER_H_
