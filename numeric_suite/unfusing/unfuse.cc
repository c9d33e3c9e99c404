#include "graft/numeric_suite/unfusing/unfuse.h"

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/numeric_suite/unfusing/fast_paths.h"
#include "graft/numeric_suite/unfusing/fused_calls.h"

namespace graft {

absl::Status UnfuseTransformers(Model& model, const FoldOptions& options) {
  Graph& graph = model.graph();
  if (absl::c_none_of(graph.AllNodes(), [](const Node* node) {
        return unfusing::IsFusedCall(*node) ||
               unfusing::ComparesTensors(*node) ||
               unfusing::UnpacksSplitWeight(*node);
      })) {
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(unfusing::CloseFastPaths(graph));
  do {
    ABSL_RETURN_IF_ERROR(
        RunFrozenPass(FrozenPass::kFoldConstants, model).status());
  } while (unfusing::SettleConditions(graph));
  ABSL_RETURN_IF_ERROR(unfusing::SliceSplitWeights(graph));
  ABSL_RETURN_IF_ERROR(unfusing::SpellOutFusedCalls(graph));
  return RunFrozenPasses(model, options).status();
}

}  // namespace graft
