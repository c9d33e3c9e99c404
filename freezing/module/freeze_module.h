#ifndef GRAFT_FREEZING_MODULE_FREEZE_MODULE_H_
#define GRAFT_FREEZING_MODULE_FREEZE_MODULE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/torchscript/storage.h"  // IWYU pragma: export

namespace torch::jit {
struct Module;
}  // namespace torch::jit

namespace graft {

struct ModuleFreezeOptions {
  // Attributes, submodules and methods to keep, by dotted name.
  std::vector<std::string> preserve = {};
  // Keeps the parameters, buffers and plain objects that the methods read, as
  // is done anyway for a module in training mode.
  bool preserve_parameters = false;
  Storage storage = Storage::kCopy;
  // Freezes a call of an element of a ModuleList or ModuleDict that is chosen
  // at run time, as a branch for each element. PyTorch refuses such a module.
  bool expand_containers = false;
};

// A module that behaves as `module` does, in which the attributes that nothing
// writes are constants, without gradients. It has `forward`, the preserved
// methods, and the attributes that they still need. `module` is never changed.
// This folds no weights; optimize_module.h does both in one call.
//
// Fails with kNotFound for an unknown name in `preserve`, and with
// kFailedPrecondition for a module that returns itself, assigns an attribute of
// interface type, indexes a ModuleList or ModuleDict at run time (without
// `expand_containers`), or writes through a container into memory that another
// attribute overlaps.
absl::StatusOr<torch::jit::Module> FreezeModule(
    const torch::jit::Module& module, const ModuleFreezeOptions& options = {});

}  // namespace graft

#endif  // GRAFT_FREEZING_MODULE_FREEZE_MODULE_H_
