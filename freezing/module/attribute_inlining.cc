#include "graft/freezing/module/attribute_inlining.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/torchscript/module_state.h"
#include "graft/model/torchscript/script_effects.h"

namespace graft {
namespace {

using SlotKey = std::pair<const void*, std::string>;

SlotKey KeyOf(const Slot& slot) { return {slot.owner.get(), slot.name}; }

// The reads of attributes other than submodules.
std::vector<jit::Node*> ReadsOfData(absl::Span<const EntryPoint> entries) {
  std::vector<jit::Node*> reads;
  for (const EntryPoint& entry : entries) {
    ForEachNode(*entry.graph->block(), [&](jit::Node& node) {
      if (node.kind() == c10::prim::GetAttr &&
          !node.output()->type()->is_module()) {
        reads.push_back(&node);
      }
    });
  }
  return reads;
}

// The attribute that `read` always reads, unless it may be assigned.
std::optional<Slot> FixedSlot(const jit::Node& read, const StateUsage& usage) {
  Slot slot = {usage.SoleObject(*read.input()), read.s(c10::attr::name)};
  if (!slot.owner || usage.IsAssigned(slot)) return std::nullopt;
  return slot;
}

// Whether `value`, or anything that it holds, satisfies `test`.
bool AnyPart(const c10::IValue& value,
             absl::FunctionRef<bool(const c10::IValue&)> test) {
  return test(value) ||
         std::ranges::any_of(Contents(value), [&](const c10::IValue& part) {
           return AnyPart(part, test);
         });
}

bool OnlyTensorOperatorsRead(const jit::Value& value) {
  return std::ranges::all_of(value.uses(), [](const jit::Use& use) {
    return FullSchema(*use.user) != nullptr &&
           use.user->getOperator().isC10Op();
  });
}

class Hoister {
 public:
  Hoister(const ScriptObject& root, const std::vector<jit::Node*>& reads,
          const StateUsage& usage)
      : usage_(usage) {
    for (const ScriptObject& module : ModulesOf(root)) {
      ++instances_[module->type().get()];
    }
    for (const jit::Node* read : reads) {
      for (const ScriptObject& owner : usage.Objects(*read->input())) {
        const Slot slot = {owner, read->s(c10::attr::name)};
        AnyPart(slot.value(), [&](const c10::IValue& part) {
          if (part.isTensor()) holders_[MemoryOf(part)].insert(KeyOf(slot));
          return false;
        });
      }
    }
  }

  // Whether the container in `slot` can be dissolved.
  absl::StatusOr<bool> CanDissolve(const Slot& slot) const {
    const c10::IValue value = slot.value();
    const auto changes = [&](const c10::IValue& part) {
      return !part.isTensor() && usage_.IsWritten(part);
    };
    const auto is_written = [&](const c10::IValue& part) {
      return part.isTensor() && usage_.IsWrittenAsElement(part);
    };
    if (!IsContainer(value) || !CanBeConstant(value) ||
        AnyPart(value, changes) || !AnyPart(value, is_written)) {
      return false;
    }
    std::string other;
    AnyPart(value, [&](const c10::IValue& part) {
      if (!is_written(part)) return false;
      for (const SlotKey& holder : holders_.at(MemoryOf(part))) {
        if (holder != KeyOf(slot)) other = std::max(other, holder.second);
      }
      return !other.empty();
    });
    if (!other.empty()) {
      return absl::FailedPreconditionError(
          absl::StrCat("the module has attributes that overlap: a tensor in '",
                       slot.name, "' is written, and shares memory with '",
                       other, "'; clone one of them, or preserve both"));
    }
    // A class gains the attribute, so it must have no other instance.
    const auto instances = instances_.find(slot.owner->type().get());
    return instances != instances_.end() && instances->second == 1;
  }

  // Inserts code that builds `value`, a part of what `slot` holds.
  jit::Value* Rebuild(const c10::IValue& value, const Slot& slot,
                      jit::Value& owner) {
    jit::Graph& graph = *owner.owningGraph();
    if (!AnyPart(value,
                 [&](const auto& part) { return usage_.IsWritten(part); })) {
      return graph.insertConstant(AsConstant(value));
    }
    if (value.isTensor()) {
      jit::Node* read = graph.create(c10::prim::GetAttr, {&owner});
      read->s_(c10::attr::name, NameOf(value.toTensor(), slot));
      return graph.insertNode(read)->output();
    }
    std::vector<jit::Value*> parts;
    for (const c10::IValue& part : Contents(value)) {
      parts.push_back(Rebuild(part, slot, owner));
    }
    const c10::Symbol kind = value.isList()    ? c10::prim::ListConstruct
                             : value.isTuple() ? c10::prim::TupleConstruct
                                               : c10::prim::DictConstruct;
    return graph.insertNode(graph.create(kind, parts))
        ->output()
        ->setType(unshapedType(value.type()));
  }

  std::vector<HoistedTensor> hoisted() && { return std::move(hoisted_); }

 private:
  const std::string& NameOf(const at::Tensor& tensor, const Slot& slot) {
    std::string& name =
        names_[{slot.owner.get(), tensor.unsafeGetTensorImpl()}];
    if (name.empty()) {
      name = absl::StrCat(slot.name, "_", hoisted_.size());
      while (jit::Module(slot.owner).hasattr(name)) name += '_';
      hoisted_.push_back({{slot.owner, name}, tensor});
    }
    return name;
  }

  const StateUsage& usage_;
  absl::flat_hash_map<const c10::Type*, int> instances_;
  absl::flat_hash_map<const void*, absl::flat_hash_set<SlotKey>> holders_;
  absl::flat_hash_map<std::pair<const void*, const void*>, std::string> names_;
  std::vector<HoistedTensor> hoisted_;
};

}  // namespace

bool InlineConstantAttributes(absl::Span<const EntryPoint> entries,
                              const StateUsage& usage) {
  // Decided before any edit, which would hide the readers of an object.
  std::vector<std::pair<jit::Node*, c10::IValue>> constants;
  absl::flat_hash_map<const void*, c10::IValue> converted;
  for (jit::Node* read : ReadsOfData(entries)) {
    const std::optional<Slot> slot = FixedSlot(*read, usage);
    if (!slot) continue;
    c10::IValue value = slot->value();
    if (!CanBeConstant(value) || AnyPart(value, [&](const auto& part) {
          return usage.IsWritten(part);
        })) {
      continue;
    }
    if (const void* identity = Identity(value)) {
      value = converted.try_emplace(identity, AsConstant(value)).first->second;
    }
    constants.emplace_back(read, std::move(value));
  }
  bool may_decide = false;
  for (const auto& [read, value] : constants) {
    may_decide |= !OnlyTensorOperatorsRead(*read->output());
    const jit::WithInsertPoint here(read);
    read->output()->replaceAllUsesWith(
        read->owningGraph()->insertConstant(value));
    read->destroy();
  }
  return may_decide;
}

absl::StatusOr<std::vector<HoistedTensor>> HoistWrittenElements(
    const ScriptObject& root, absl::Span<const EntryPoint> entries,
    const StateUsage& usage) {
  const std::vector<jit::Node*> reads = ReadsOfData(entries);
  Hoister hoister(root, reads, usage);
  std::vector<std::pair<jit::Node*, Slot>> containers;
  for (jit::Node* read : reads) {
    const std::optional<Slot> slot = FixedSlot(*read, usage);
    if (!slot) continue;
    ABSL_ASSIGN_OR_RETURN(const bool dissolves, hoister.CanDissolve(*slot));
    if (dissolves) containers.emplace_back(read, *slot);
  }
  for (const auto& [read, slot] : containers) {
    const jit::WithInsertPoint here(read);
    read->output()->replaceAllUsesWith(
        hoister.Rebuild(slot.value(), slot, *read->input()));
    read->destroy();
  }
  return std::move(hoister).hoisted();
}

}  // namespace graft
