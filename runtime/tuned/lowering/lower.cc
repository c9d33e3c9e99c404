#include "graft/runtime/tuned/lowering/lower.h"

#include <utility>

#include "absl/status/status.h"
#include "graft/model/exceptions.h"
#include "graft/runtime/tuned/lowering/lowering.h"
#include "graft/runtime/tuned/lowering/program_builder.h"
#include "graft/runtime/tuned/operators/registry.h"

namespace graft::tuned {

std::optional<Program> Lower(const Dataflow& dataflow,
                             const EngineOptions& options, WeightCache& cache,
                             bool describes, Declined& declined) {
  ProgramBuilder builder(dataflow, describes);
  bool complete = true;
  for (size_t index = 0; index < dataflow.operations.size(); ++index) {
    const Operation& operation = dataflow.operations[index];
    builder.Begin(index);
    const absl::Status status = CatchExceptions([&] {
      Lowering lowering(operation, options, cache, builder);
      return AddSteps(lowering);
    });
    if (status.ok()) continue;
    // Going on finds the other failures, so that one more trace will do.
    complete = false;
    declined.try_emplace(operation.nodes.front(), status.message());
    for (const int output : operation.outputs) {
      builder.Allocate(output, dataflow.arrays[output].geometry.order());
    }
  }
  if (!complete) return std::nullopt;
  return std::move(builder).Finish();
}

}  // namespace graft::tuned
