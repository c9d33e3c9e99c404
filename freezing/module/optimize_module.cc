#include "graft/freezing/module/optimize_module.h"

#include <utility>

#include "graft/freezing/module/freeze_module.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/model/torchscript/jit.h"
#include "graft/model/torchscript/script_module.h"
#include "graft/model/torchscript/script_source.h"

namespace graft {

// The steps share storage with `module`, since none of them writes any; only
// what is left at the end is copied.

absl::StatusOr<jit::Module> Freeze(const jit::Module& module,
                                   const FreezeOptions& options,
                                   Storage storage, FoldReport* report) {
  ABSL_ASSIGN_OR_RETURN(const jit::Module frozen,
                        FreezeModule(module, {.preserve = options.preserve,
                                              .storage = Storage::kShare,
                                              .expand_containers = true}));
  ABSL_ASSIGN_OR_RETURN(Model model, CatchExceptions([&] {
                          return ScriptSource::Read(frozen, Storage::kShare, {},
                                                    Code::kSpecialized);
                        }));
  FoldReport folds;
  if (options.fold) {
    ABSL_ASSIGN_OR_RETURN(folds, RunFrozenPasses(model, options.folds));
  }
  if (report != nullptr) *report = std::move(folds);
  return ModuleFromModel(model, storage);
}

absl::StatusOr<jit::Module> OptimizeForInference(const jit::Module& module,
                                                 const FreezeOptions& options,
                                                 Storage storage,
                                                 FoldReport* report) {
  ABSL_ASSIGN_OR_RETURN(Model model, ModelFromModule(module, Storage::kShare));
  ABSL_ASSIGN_OR_RETURN(FoldReport folds, OptimizeForInference(model, options));
  if (report != nullptr) *report = std::move(folds);
  return ModuleFromModel(model, storage);
}

}  // namespace graft
