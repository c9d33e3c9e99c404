#include "graft/model/torchscript/offers.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "graft/model/torchscript/class_factory.h"
#include "graft/model/torchscript/module_state.h"
#include "graft/model/torchscript/script_effects.h"

namespace graft {
namespace {

// The members that some method or hook calls, reads or assigns.
class UsedMembers {
 public:
  explicit UsedMembers(const ScriptObject& root) {
    absl::flat_hash_set<const c10::Type*> seen;
    for (const ScriptObject& module : ModulesOf(root)) {
      const c10::ClassTypePtr type = module->type();
      if (!seen.insert(type.get()).second) continue;
      for (jit::Function* hook : HooksOf(*type)) Add(*hook);
      for (jit::Function* method : type->methods()) {
        if (IsCallable(*method)) Add(*method);
      }
    }
  }

  bool contains(const c10::ClassType& type, const std::string& name) const {
    return slots_.contains({&type, name}) || slots_.contains({nullptr, name}) ||
           slots_.contains({&type, ""});
  }

 private:
  void Add(jit::Function& function) {
    ForEachNode(*BodyOf(function).block(), [&](jit::Node& node) {
      if (node.kind() == c10::prim::ModuleContainerIndex) {
        slots_.emplace(node.input(0)->type().get(), "");
      } else if (node.kind() == c10::prim::CallMethod ||
                 node.kind() == c10::prim::GetAttr ||
                 node.kind() == c10::prim::SetAttr) {
        slots_.emplace(node.input(0)->type()->castRaw<c10::ClassType>(),
                       node.s(c10::attr::name));
      }
    });
  }

  // An interface, which is no class, stands for all; "" stands for every name.
  ClassSlots slots_;
};

bool IsOfferedByRoot(const std::string& method, bool is_called) {
  return !is_called || !absl::StartsWith(method, "_") ||
         absl::EndsWith(method, "__");
}

// Scripting compiles a submodule's method only if it is called or exported.
bool IsOfferedBySubmodule(const c10::ClassType& type, const std::string& method,
                          bool is_called) {
  return !is_called && !absl::StartsWith(PythonNameOf(type), "torch.") &&
         !absl::StartsWith(method, "__");
}

std::vector<std::string> OfferedMethods(const ScriptObject& root,
                                        const UsedMembers& used) {
  std::vector<std::string> offers;
  absl::flat_hash_map<const void*, std::string> paths;
  for (const ScriptObject& module : ModulesOf(root)) {
    const c10::ClassTypePtr type = module->type();
    const std::string path = paths[module.get()];
    for (const jit::Function* method : type->methods()) {
      const std::string& name = method->name();
      if (!IsCallable(*method) || name == "forward") continue;
      const bool is_called = used.contains(*type, name);
      if (module == root ? IsOfferedByRoot(name, is_called)
                         : IsOfferedBySubmodule(*type, name, is_called)) {
        offers.push_back(JoinPath(path, name));
      }
    }
    for (size_t slot = 0; slot < type->numAttributes(); ++slot) {
      if (!IsModule(module->getSlot(slot))) continue;
      paths.try_emplace(Identity(module->getSlot(slot)),
                        JoinPath(path, type->getAttributeName(slot)));
    }
  }
  return offers;
}

}  // namespace

std::vector<std::string> OffersOf(const ScriptObject& root) {
  const UsedMembers used(root);
  std::vector<std::string> offers = OfferedMethods(root, used);
  const c10::ClassTypePtr type = root->type();
  for (size_t slot = 0; slot < type->numAttributes(); ++slot) {
    std::string name = type->getAttributeName(slot);
    // Every nn.Module has these.
    if (name == "training" || name == "_is_full_backward_hook") continue;
    if (!used.contains(*type, name) && !root->getSlot(slot).isNone()) {
      offers.push_back(std::move(name));
    }
  }
  return offers;
}

}  // namespace graft
