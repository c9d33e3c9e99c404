// PyTorch's transformer layers have a fast path: one fused call, which hides
// their linear layers. A trace holds that call alone, and a script holds both
// paths. Layers can be quantized and compared only on the general one.

#ifndef GRAFT_NUMERIC_SUITE_UNFUSING_UNFUSE_H_
#define GRAFT_NUMERIC_SUITE_UNFUSING_UNFUSE_H_

#include "absl/status/status.h"
#include "graft/freezing/frozen_passes.h"
#include "graft/model/model.h"

namespace graft {

// Puts the main method of `model`, which is frozen and folded, on the general
// path, and folds it again with `options`. A fused call that cannot be spelled
// out stays. Equal models get equal layer names.
absl::Status UnfuseTransformers(Model& model, const FoldOptions& options);

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_UNFUSING_UNFUSE_H_
