// Between a torch::jit::Module and a Model. docs/torchscript.md says what the
// graphs look like.

#ifndef GRAFT_MODEL_TORCHSCRIPT_SCRIPT_MODULE_H_
#define GRAFT_MODEL_TORCHSCRIPT_SCRIPT_MODULE_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/model/torchscript/storage.h"  // IWYU pragma: export

namespace torch::jit {
struct Module;
}  // namespace torch::jit

namespace graft {

// A model with one graph for each method of `module`, `forward` first.
absl::StatusOr<Model> ModelFromModule(const torch::jit::Module& module,
                                      Storage storage = Storage::kCopy);

// A module that behaves as `model`, a TorchScript model, does now.
absl::StatusOr<torch::jit::Module> ModuleFromModel(
    const Model& model, Storage storage = Storage::kCopy);

// Replaces a TorchScript `model` with what `edit` makes of its module. Layer
// names, node metadata and stated input types carry over; pointers into the
// graphs do not. On failure the model is unchanged.
absl::Status EditAsModule(
    Model& model,
    absl::FunctionRef<absl::StatusOr<torch::jit::Module>(torch::jit::Module&)>
        edit);

// The dotted names of what a TorchScript `model` offers besides `forward`: its
// other methods, and the attributes and submodules that no method reads. Empty
// for a model of another format.
std::vector<std::string> OfferedMembers(const Model& model);

// Sets the `training` attribute of each module of a TorchScript `model` that
// has one, and returns how many changed. Scripted code reads that attribute;
// traced and frozen code has the mode in its arguments, which SetMode() covers
// as well. If any changed, pointers into the graphs are void.
absl::StatusOr<int> SetScriptTraining(Model& model, bool training);

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_SCRIPT_MODULE_H_
