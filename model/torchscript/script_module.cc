#include "graft/model/torchscript/script_module.h"

#include <utility>
#include <vector>

#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/model/torchscript/module_state.h"
#include "graft/model/torchscript/module_writer.h"
#include "graft/model/torchscript/offers.h"
#include "graft/model/torchscript/script_source.h"

namespace graft {
namespace {

// The modules whose `training` attribute is not `training`.
std::vector<ScriptObject> InOtherMode(const ScriptObject& root, bool training) {
  std::vector<ScriptObject> modules = ModulesOf(root);
  std::erase_if(modules, [&](const ScriptObject& module) {
    const c10::IValue flag = jit::Module(module).attr("training", training);
    return !flag.isBool() || flag.toBool() == training;
  });
  return modules;
}

}  // namespace

absl::StatusOr<Model> ModelFromModule(const jit::Module& module,
                                      Storage storage) {
  return CatchExceptions([&] {
    return ScriptSource::Read(module, storage,
                              {.offers = OffersOf(module._ivalue())});
  });
}

absl::StatusOr<jit::Module> ModuleFromModel(const Model& model,
                                            Storage storage) {
  ABSL_ASSIGN_OR_RETURN(const ScriptSource* source, ScriptSource::Of(model));
  return CatchExceptions([&]() -> absl::StatusOr<jit::Module> {
    ABSL_ASSIGN_OR_RETURN(
        ScriptObject module,
        WriteModule(model, source->module(), source->types(), storage));
    return jit::Module(std::move(module));
  });
}

absl::Status EditAsModule(
    Model& model,
    absl::FunctionRef<absl::StatusOr<jit::Module>(jit::Module&)> edit) {
  ABSL_ASSIGN_OR_RETURN(const ScriptSource* source, ScriptSource::Of(model));
  ABSL_ASSIGN_OR_RETURN(jit::Module module,
                        ModuleFromModel(model, Storage::kShare));
  return CatchExceptions([&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(module, edit(module));
    ABSL_ASSIGN_OR_RETURN(
        Model edited,
        ScriptSource::Read(module, Storage::kShare, source->heritage()));
    edited.set_sample_inputs(model.sample_inputs());
    model = std::move(edited);
    return absl::OkStatus();
  });
}

std::vector<std::string> OfferedMembers(const Model& model) {
  const absl::StatusOr<const ScriptSource*> source = ScriptSource::Of(model);
  if (!source.ok()) return {};
  std::vector<std::string> offers = (*source)->heritage().offers;
  std::erase_if(offers, [&](const std::string& path) {
    return !HasMember((*source)->module(), path);
  });
  return offers;
}

absl::StatusOr<int> SetScriptTraining(Model& model, bool training) {
  ABSL_ASSIGN_OR_RETURN(const ScriptSource* source, ScriptSource::Of(model));
  if (InOtherMode(source->module(), training).empty()) return 0;
  int changed = 0;
  ABSL_RETURN_IF_ERROR(EditAsModule(model, [&](jit::Module& module) {
    for (const ScriptObject& other : InOtherMode(module._ivalue(), training)) {
      other->setAttr("training", training);
      ++changed;
    }
    return module;
  }));
  return changed;
}

}  // namespace graft
