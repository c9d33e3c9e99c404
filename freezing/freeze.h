#ifndef GRAFT_FREEZING_FREEZE_H_
#define GRAFT_FREEZING_FREEZE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/freezing/frozen_passes.h"
#include "graft/model/model.h"

namespace graft {

struct FreezeOptions {
  // Attributes, submodules and methods to keep as they are, by dotted name.
  std::vector<std::string> preserve = {};
  // False to stop once the state is constant.
  bool fold = true;
  FoldOptions folds = {};
  // Members that OptimizeForInference() need not keep, by dotted name.
  std::vector<std::string> drop = {};
};

// Turns the state that `model` never writes into constants, and folds what that
// allows. The model's mode stays as it is. On failure the model is unchanged.
absl::StatusOr<FoldReport> Freeze(Model& model,
                                  const FreezeOptions& options = {});

// Switches `model` to eval mode, then freezes it. Fails if the file does not
// show what eval mode would do. Unlike Freeze(), which keeps `forward` alone,
// it also keeps the other methods of a TorchScript model, and the attributes
// and submodules that no method reads. Without `folds.example_inputs`, it does
// not round float16 or bfloat16 weights.
absl::StatusOr<FoldReport> OptimizeForInference(
    Model& model, const FreezeOptions& options = {});

}  // namespace graft

#endif  // GRAFT_FREEZING_FREEZE_H_
