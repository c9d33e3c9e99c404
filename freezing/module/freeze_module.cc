#include "graft/freezing/module/freeze_module.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graft/freezing/module/attribute_inlining.h"
#include "graft/freezing/module/pruning.h"
#include "graft/freezing/module/state_usage.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/model/torchscript/class_factory.h"
#include "graft/model/torchscript/module_state.h"
#include "graft/model/torchscript/script_effects.h"
#include "graft/model/torchscript/specializer.h"

namespace graft {
namespace {

// Refuses code that picks its callee at run time.
absl::Status CheckCalleesAreFixed(const EntryPoint& entry, bool may_index) {
  std::string fault;
  ForEachNode(*entry.graph->block(), [&](jit::Node& node) {
    if (node.kind() == c10::prim::ModuleContainerIndex && !may_index) {
      fault =
          "indexes a ModuleList or ModuleDict at run time "
          "(prim::ModuleContainerIndex); loop over it, or use a constant index";
    } else if (node.kind() == c10::prim::SetAttr) {
      const std::string& name = node.s(c10::attr::name);
      const auto& owner = node.input(0)->type()->expectRef<c10::ClassType>();
      if (owner.is_module() &&
          owner.getAttribute(name)->kind() == c10::TypeKind::InterfaceType) {
        fault = absl::StrCat("assigns '", name,
                             "' (SetAttr on an interface type); branch between "
                             "the modules instead");
      }
    }
  });
  if (fault.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot freeze '", entry.function->name(), "', which ", fault));
}

class Freezer {
 public:
  Freezer(const jit::Module& module, const ModuleFreezeOptions& options)
      : options_(options),
        copier_(options.storage),
        root_(copier_.Copy(module._ivalue()).toObject()),
        modules_(ModulesOf(root_)) {}

  absl::StatusOr<jit::Module> Run() && {
    ABSL_RETURN_IF_ERROR(ChooseWhatToKeep());
    PinTrainableState();
    // To take `training` for a constant from the start spares most of the code,
    // but is right only if no module turns out to escape.
    ABSL_RETURN_IF_ERROR(InlineCallsAndConstants(/*flags_first=*/true));
    if (!survivors_.whole.empty()) {
      ABSL_RETURN_IF_ERROR(InlineCallsAndConstants(/*flags_first=*/false));
    }
    if (std::ranges::count(survivors_.whole, root_) > 0) {
      return absl::FailedPreconditionError(
          usage_->IsReturned(root_)
              ? "cannot freeze a module that returns itself; return the "
                "attributes that its caller needs"
              : "cannot freeze a module that passes itself to code that cannot "
                "be inlined");
    }
    ABSL_ASSIGN_OR_RETURN(survivors_.hoisted,
                          HoistWrittenElements(root_, entries_, *usage_));
    if (!survivors_.hoisted.empty()) Simplify();
    return jit::Module(Prune(root_, entries_, survivors_));
  }

 private:
  absl::Status ChooseWhatToKeep() {
    const c10::ClassTypePtr type = root_->type();
    if (jit::Function* forward = type->findMethod("forward")) {
      AddEntry(*type, forward);
    } else if (options_.preserve.empty()) {
      return absl::FailedPreconditionError(
          "the module has no 'forward'; name the methods to preserve");
    }
    for (const std::string& name : options_.preserve) {
      ABSL_RETURN_IF_ERROR(Preserve(name));
    }
    for (jit::Function* hook : HooksOf(*type)) AddEntry(*type, hook);
    return absl::OkStatus();
  }

  absl::Status Preserve(const std::string& path) {
    if (!HasMember(root_, path)) {
      return absl::NotFoundError(absl::StrCat(
          "cannot preserve '", path,
          "': the module has no attribute, submodule or method of that name"));
    }
    const auto [owner, name] = *FindOwner(root_, path);
    if (owner->type()->hasAttribute(name)) {
      survivors_.assignable.push_back({owner, name});
      pinned_.push_back({owner, name});
    } else if (jit::Function* method = owner->type()->findMethod(name)) {
      AddEntry(*owner->type(), method);
    }
    for (size_t dot = path.find('.'); dot != std::string::npos;
         dot = path.find('.', dot + 1)) {
      auto [parent, child] = *FindOwner(root_, path.substr(0, dot));
      survivors_.paths.push_back({std::move(parent), std::move(child)});
    }
    return absl::OkStatus();
  }

  void AddEntry(const c10::ClassType& owner, jit::Function* function) {
    if (std::ranges::count(entries_, function, &EntryPoint::function) > 0)
      return;
    EntryPoint& entry = entries_.emplace_back(function);
    for (const ScriptObject& module : modules_) {
      if (module->type().get() == &owner) entry.receivers.push_back(module);
    }
  }

  // What an optimizer or train() would change from outside.
  void PinTrainableState() {
    const bool training =
        jit::Module(root_).attr("training", false) == c10::IValue(true);
    if (!training && !options_.preserve_parameters) return;
    for (const ScriptObject& module : modules_) {
      const c10::ClassTypePtr type = module->type();
      for (size_t slot = 0; slot < type->numAttributes(); ++slot) {
        const c10::IValue& value = module->getSlot(slot);
        std::string name = type->getAttributeName(slot);
        if (type->is_parameter(slot) || type->is_buffer(slot) ||
            (value.isObject() && !IsModule(value)) ||
            (training && name == "training")) {
          pinned_.push_back({module, std::move(name)});
        }
      }
    }
  }

  absl::Status InlineCallsAndConstants(bool flags_first) {
    SpecializeOptions options = {
        .inline_flags = flags_first,
        .assignable = SlotsAssignedByAnyMethod(root_),
        .expand_containers = options_.expand_containers};
    for (const Slot& slot : pinned_) {
      options.assignable.emplace(slot.owner->type().get(), slot.name);
    }
    for (EntryPoint& entry : entries_) {
      options.self =
          entry.receivers.size() == 1 ? entry.receivers[0] : ScriptObject();
      entry.graph = Specialize(BodyOf(*entry.function), options);
      ABSL_RETURN_IF_ERROR(
          CheckCalleesAreFixed(entry, options_.expand_containers));
      if (options_.storage == Storage::kCopy) CopyConstants(*entry.graph);
    }
    // A constant may decide a branch whose writes kept another from being one.
    usage_.emplace(entries_, pinned_);
    while (InlineConstantAttributes(entries_, *usage_)) {
      Simplify();
      usage_.emplace(entries_, pinned_);
    }
    for (EntryPoint& entry : entries_) EraseUnusedNodes(*entry.graph->block());
    survivors_.whole = usage_->EscapedModules();
    return absl::OkStatus();
  }

  // Traced code holds tensors of its own, which may be written or alias state.
  void CopyConstants(jit::Graph& graph) {
    ForEachNode(*graph.block(), [&](jit::Node& node) {
      constexpr c10::Symbol kValue = c10::attr::value;
      if (node.kind() != c10::prim::Constant || !node.hasAttribute(kValue))
        return;
      if (node.kindOf(kValue) == jit::AttributeKind::t) {
        node.t_(kValue, copier_.Copy(node.t(kValue)).toTensor());
      } else if (node.kindOf(kValue) == jit::AttributeKind::ival &&
                 IsContainer(node.ival(kValue))) {
        node.ival_(kValue, copier_.Copy(node.ival(kValue)));
      }
    });
  }

  void Simplify() {
    for (EntryPoint& entry : entries_) entry.graph = Specialize(*entry.graph);
  }

  const ModuleFreezeOptions& options_;
  StateCopier copier_;
  const ScriptObject root_;
  const std::vector<ScriptObject> modules_;
  std::vector<EntryPoint> entries_;
  std::vector<Slot> pinned_;
  Survivors survivors_;
  std::optional<StateUsage> usage_;
};

}  // namespace

absl::StatusOr<jit::Module> FreezeModule(const jit::Module& module,
                                         const ModuleFreezeOptions& options) {
  return CatchExceptions([&] { return Freezer(module, options).Run(); });
}

}  // namespace graft
