// Freezing in one call, for a program that holds a torch::jit::Module.
//
//   torch::jit::Module module = torch::jit::load("model.pt");
//   ABSL_ASSIGN_OR_RETURN(torch::jit::Module fast,
//                         OptimizeForInference(module));

#ifndef GRAFT_FREEZING_MODULE_OPTIMIZE_MODULE_H_
#define GRAFT_FREEZING_MODULE_OPTIMIZE_MODULE_H_

#include "absl/status/statusor.h"
#include "graft/freezing/freeze.h"            // IWYU pragma: export
#include "graft/model/torchscript/storage.h"  // IWYU pragma: export

namespace torch::jit {
struct Module;
}  // namespace torch::jit

namespace graft {

// FreezeModule(), then the frozen passes on each method that remains. `module`
// is never changed. `report`, unless null, receives what was folded.
absl::StatusOr<torch::jit::Module> Freeze(const torch::jit::Module& module,
                                          const FreezeOptions& options = {},
                                          Storage storage = Storage::kCopy,
                                          FoldReport* report = nullptr);

// The same for `module` as it would be in eval mode.
absl::StatusOr<torch::jit::Module> OptimizeForInference(
    const torch::jit::Module& module, const FreezeOptions& options = {},
    Storage storage = Storage::kCopy, FoldReport* report = nullptr);

}  // namespace graft

#endif  // GRAFT_FREEZING_MODULE_OPTIMIZE_MODULE_H_
