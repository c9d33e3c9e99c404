#include "graft/freezing/module/script_state.h"

#include "graft/freezing/module/freeze_module.h"
#include "graft/model/torchscript/jit.h"
#include "graft/model/torchscript/script_module.h"

namespace graft {

absl::Status FreezeScriptState(Model& model,
                               absl::Span<const std::string> preserve) {
  return EditAsModule(model, [&](const jit::Module& module) {
    return FreezeModule(module, {.preserve = {preserve.begin(), preserve.end()},
                                 .storage = Storage::kShare,
                                 .expand_containers = true});
  });
}

}  // namespace graft
