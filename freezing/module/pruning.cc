#include "graft/freezing/module/pruning.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "graft/model/torchscript/class_factory.h"
#include "graft/model/torchscript/module_state.h"
#include "graft/model/torchscript/script_effects.h"
#include "graft/model/torchscript/signed_zeros.h"

namespace graft {
namespace {

class Pruner {
 public:
  Pruner(const ScriptObject& root, absl::Span<const EntryPoint> entries,
         const Survivors& survivors)
      : root_(root), entries_(entries), survivors_(survivors) {}

  ScriptObject Run() && {
    FindKeptSlots();
    FindWholeClasses();
    FindInstances(root_);
    for (const c10::ClassTypePtr& type : pruned_) classes_.Derive(type);
    for (const c10::ClassTypePtr& type : pruned_) AddAttributes(*type);
    for (const EntryPoint& entry : entries_) {
      const c10::ClassTypePtr owner = entry.receivers[0]->type();
      if (const c10::ClassTypePtr derived = classes_.Derived(*owner)) {
        zeros_[derived.get()].MoveOutOf(*entry.graph, *derived);
        classes_.Define(*owner, *entry.function, entry.graph);
      }
    }
    classes_.AttachHooks(*root_->type());
    return Rebuild(root_).toObject();
  }

 private:
  void FindKeptSlots() {
    for (const Slot& slot : survivors_.assignable) {
      assignable_.emplace(slot.owner->type().get(), slot.name);
    }
    kept_ = assignable_;
    for (const Slot& slot : survivors_.paths) {
      kept_.emplace(slot.owner->type().get(), slot.name);
    }
    for (const EntryPoint& entry : entries_) {
      ForEachNode(*entry.graph->block(), [&](jit::Node& node) {
        if (node.kind() == c10::prim::GetAttr ||
            node.kind() == c10::prim::SetAttr) {
          kept_.emplace(node.input(0)->type().get(), node.s(c10::attr::name));
        }
      });
    }
  }

  // The methods of a whole class need all of its submodules.
  void FindWholeClasses() {
    for (const ScriptObject& module : survivors_.whole) {
      whole_.insert(module->type().get());
    }
    const std::vector<ScriptObject> modules = ModulesOf(root_);
    for (size_t known = 0; known != whole_.size();) {
      known = whole_.size();
      for (const ScriptObject& module : modules) {
        if (!whole_.contains(module->type().get())) continue;
        for (const c10::IValue& slot : module->slots()) {
          if (IsModule(slot)) whole_.insert(slot.toObjectRef().type().get());
        }
      }
    }
  }

  std::vector<size_t> KeptSlots(const c10::ClassType& type) const {
    std::vector<size_t> slots;
    for (size_t slot = 0; slot < type.numAttributes(); ++slot) {
      if (kept_.contains({&type, type.getAttributeName(slot)})) {
        slots.push_back(slot);
      }
    }
    return slots;
  }

  void FindInstances(const ScriptObject& module) {
    const c10::ClassTypePtr type = module->type();
    if (whole_.contains(type.get()) || !visited_.insert(module.get()).second) {
      return;
    }
    if (instances_[type.get()].empty()) pruned_.push_back(type);
    instances_[type.get()].push_back(module);
    for (const size_t slot : KeptSlots(*type)) {
      const c10::IValue& value = module->getSlot(slot);
      if (IsModule(value)) FindInstances(value.toObject());
    }
  }

  // Calls through an interface were inlined for what it holds now, so its slot
  // takes nothing else.
  c10::TypePtr TypeOfSlot(const c10::ClassType& owner, size_t slot) {
    const c10::TypePtr& declared = owner.getAttribute(slot);
    if (declared->kind() != c10::TypeKind::InterfaceType ||
        assignable_.contains({&owner, owner.getAttributeName(slot)})) {
      return declared;
    }
    const std::vector<ScriptObject>& instances = instances_[&owner];
    const c10::TypePtr held = instances[0]->getSlot(slot).type();
    return std::ranges::all_of(instances,
                               [&](const ScriptObject& instance) {
                                 return instance->getSlot(slot).type() == held;
                               })
               ? held
               : declared;
  }

  void AddAttributes(const c10::ClassType& type) {
    const c10::ClassTypePtr derived = classes_.Derived(type);
    for (const size_t slot : KeptSlots(type)) {
      derived->addAttribute(type.getAttributeName(slot),
                            classes_.Map(TypeOfSlot(type, slot)),
                            type.is_parameter(slot), type.is_buffer(slot));
    }
    for (const HoistedTensor& hoisted : survivors_.hoisted) {
      if (hoisted.slot.owner->type().get() == &type) {
        derived->addAttribute(hoisted.slot.name, c10::TensorType::get());
      }
    }
  }

  c10::IValue Rebuild(const c10::IValue& value) {
    if (!IsModule(value)) return value;
    const ScriptObject module = value.toObject();
    const c10::ClassTypePtr derived = classes_.Derived(*module->type());
    if (!derived) return value;
    if (rebuilt_.contains(module.get())) return rebuilt_[module.get()];
    const ScriptObject copy = classes_.Instantiate(derived);
    size_t next = 0;
    for (const size_t slot : KeptSlots(*module->type())) {
      copy->setSlot(next++, Rebuild(module->getSlot(slot)));
    }
    for (const HoistedTensor& hoisted : survivors_.hoisted) {
      if (hoisted.slot.owner == module) copy->setSlot(next++, hoisted.tensor);
    }
    zeros_[derived.get()].SetIn(*copy);
    return rebuilt_[module.get()] = copy;
  }

  const ScriptObject& root_;
  absl::Span<const EntryPoint> entries_;
  const Survivors& survivors_;
  ClassSlots kept_;
  ClassSlots assignable_;
  absl::flat_hash_set<const c10::Type*> whole_;
  absl::flat_hash_set<const void*> visited_;
  std::vector<c10::ClassTypePtr> pruned_;
  absl::flat_hash_map<const c10::Type*, std::vector<ScriptObject>> instances_;
  absl::flat_hash_map<const void*, ScriptObject> rebuilt_;
  absl::flat_hash_map<const c10::Type*, NegativeZeros> zeros_;
  ClassFactory classes_;
};

}  // namespace

ScriptObject Prune(const ScriptObject& root,
                   absl::Span<const EntryPoint> entries,
                   const Survivors& survivors) {
  return Pruner(root, entries, survivors).Run();
}

}  // namespace graft
