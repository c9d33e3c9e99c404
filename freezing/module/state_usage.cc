#include "graft/freezing/module/state_usage.h"

#include <torch/csrc/jit/ir/constants.h>

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/strings/match.h"
#include "graft/model/torchscript/module_state.h"
#include "graft/model/torchscript/script_effects.h"

namespace graft {
namespace {

namespace prim = c10::prim;
using c10::TypeKind;

using Locations = std::set<int>;

// Something that a value may be: a part of the module's state, or all the
// containers or objects that one node makes. Fresh tensors need none.
struct Location {
  TypeKind kind = TypeKind::AnyType;
  c10::IValue value = {};  // None unless it is part of the state.
  Locations contents = {};
  std::map<std::string, Locations> attributes = {};
  std::set<std::string> assigned = {};
  bool written = false;
  bool escaped = false;
};

// All that comes from outside the module.
constexpr int kForeign = 0;

bool MayBeMutable(const c10::TypePtr& type) {
  switch (type->kind()) {
    case TypeKind::TensorType:
    case TypeKind::ListType:
    case TypeKind::DictType:
    case TypeKind::ClassType:
    case TypeKind::InterfaceType:
    case TypeKind::AnyType:
      return true;
    default:
      return std::ranges::any_of(type->containedTypes(), MayBeMutable);
  }
}

bool MayHoldMutables(const c10::TypePtr& type) {
  switch (type->kind()) {
    case TypeKind::ClassType:
    case TypeKind::InterfaceType:
    case TypeKind::AnyType:
      return true;
    case TypeKind::OptionalType:
    case TypeKind::UnionType:
      return std::ranges::any_of(type->containedTypes(), MayHoldMutables);
    default:
      return std::ranges::any_of(type->containedTypes(), MayBeMutable);
  }
}

bool MayBeOfType(TypeKind kind, const c10::TypePtr& type) {
  switch (type->kind()) {
    case TypeKind::AnyType:
      return true;
    case TypeKind::InterfaceType:
      return kind == TypeKind::ClassType || kind == TypeKind::AnyType;
    case TypeKind::OptionalType:
    case TypeKind::UnionType:
      return std::ranges::any_of(type->containedTypes(), [&](const auto& part) {
        return MayBeOfType(kind, part);
      });
    default:
      return kind == type->kind() ||
             (kind == TypeKind::AnyType && MayHoldMutables(type));
  }
}

TypeKind KindOf(const c10::IValue& value) {
  if (value.isTensor()) return TypeKind::TensorType;
  if (value.isList()) return TypeKind::ListType;
  if (value.isTuple()) return TypeKind::TupleType;
  return value.isObject() ? TypeKind::ClassType : TypeKind::DictType;
}

// Whether a result of `node` may be input `index`, or a view of it.
bool MayReturnInput(const jit::Node& node, const c10::FunctionSchema& schema,
                    size_t index) {
  if (index >= schema.arguments().size()) return false;
  const c10::Argument& parameter = schema.arguments()[index];
  if (const c10::AliasInfo* marks = parameter.alias_info()) {
    return marks->isWildcardAfter() || !marks->containedTypes().empty() ||
           std::ranges::any_of(schema.returns(), [&](const auto& result) {
             const c10::AliasInfo* other = result.alias_info();
             return other != nullptr &&
                    (other->beforeSets() == marks->beforeSets() ||
                     !other->containedTypes().empty());
           });
  }
  if (!node.getOperator().isC10Op()) {
    return parameter.type()->kind() != TypeKind::ListType &&
           parameter.type()->kind() != TypeKind::DictType;
  }
  // An operator made of others, such as `dropout` or `type_as`, may hand on its
  // first tensor without saying so.
  if (index > (schema.name() == "aten::einsum" ? 1 : 0)) return false;
  return absl::StrContains(schema.name(), "unsafe") ||
         schema.name() == "aten::dequantize" ||
         c10::Dispatcher::singleton()
             .findSchema(schema.operator_name())
             ->hasKernelForDispatchKey(
                 c10::DispatchKey::CompositeImplicitAutograd);
}

}  // namespace

// A points-to analysis that ignores the order of nodes.
class StateUsage::Analysis {
 public:
  Analysis(absl::Span<const EntryPoint> entries,
           absl::Span<const Slot> pinned) {
    locations_.push_back({.contents = {kForeign}});
    for (const EntryPoint& entry : entries) Enter(entry);
    do {
      changed_ = false;
      for (const EntryPoint& entry : entries) {
        ForEachNode(*entry.graph->block(),
                    [&](jit::Node& node) { Visit(node); });
        Return(Of(entry.graph->outputs()[0]));
        TakeBack(entry);
      }
      for (const Slot& slot : pinned) {
        const int owner = *Locate(slot.owner);
        locations_[owner].assigned.insert(slot.name);
        Escape(Attribute(owner, slot.name));
      }
      Escape(contained_modules_);
    } while (changed_);
  }

  const Locations& Of(const jit::Value* value) const {
    const auto found = points_to_.find(value);
    return found == points_to_.end() ? nowhere_ : found->second;
  }
  const Location& at(int location) const { return locations_[location]; }
  const std::deque<Location>& locations() const { return locations_; }

  // Null if no entry point can reach `value` in that way.
  const Location* Find(const c10::IValue& value, bool as_element) const {
    const auto found = state_.find({MemoryOf(value), as_element});
    return found == state_.end() ? nullptr : &locations_[found->second];
  }
  bool IsReturned(const ScriptObject& module) const {
    return returned_.contains(module.get());
  }

 private:
  void Enter(const EntryPoint& entry) {
    const c10::ArrayRef<jit::Value*> inputs = entry.graph->inputs();
    for (const ScriptObject& receiver : entry.receivers) {
      points_to_[inputs[0]].insert(*Locate(receiver));
    }
    for (const jit::Value* input : inputs.slice(1)) {
      if (MayHoldMutables(input->type())) points_to_[input].insert(kForeign);
    }
  }

  // The caller may do anything with a module, which has methods.
  void Return(const Locations& result) {
    Locations reached = Inside(result);
    reached.insert(result.begin(), result.end());
    for (const int location : reached) {
      if (!IsModule(locations_[location].value)) {
        Add({location}, locations_[kForeign].contents);
        continue;
      }
      returned_.insert(Identity(locations_[location].value));
      Escape({location});
    }
  }

  // The caller may pass what it was given, alone or in a container of its own.
  void TakeBack(const EntryPoint& entry) {
    for (const jit::Value* input : entry.graph->inputs().slice(1)) {
      Flow(locations_[kForeign].contents, input);
    }
  }

  // A tensor has one location as an attribute, and another as an element.
  std::optional<int> Locate(const c10::IValue& value, bool as_element = false) {
    if (Identity(value) == nullptr) return std::nullopt;
    const auto [entry, is_new] = state_.try_emplace(
        {MemoryOf(value), as_element && value.isTensor()}, locations_.size());
    const int location = entry->second;
    if (!is_new) return location;
    locations_.push_back({.kind = KindOf(value), .value = value});
    if (!IsContainer(value)) return location;
    for (const c10::IValue& element : Contents(value)) {
      if (const std::optional<int> inner = Locate(element, true)) {
        locations_[location].contents.insert(*inner);
        if (IsModule(element)) Add({*inner}, contained_modules_);
      }
    }
    return location;
  }

  int Fresh(const jit::Value* value) {
    const auto [entry, is_new] = fresh_.try_emplace(value, locations_.size());
    if (is_new) {
      const TypeKind kind = value->type()->kind();
      const bool exact = kind != TypeKind::OptionalType &&
                         kind != TypeKind::UnionType &&
                         kind != TypeKind::InterfaceType;
      locations_.push_back({.kind = exact ? kind : TypeKind::AnyType});
      Add({entry->second}, points_to_[value]);
    }
    return entry->second;
  }

  Locations& Attribute(int owner, const std::string& name) {
    Location& object = locations_[owner];
    if (object.kind != TypeKind::ClassType) return object.contents;
    const auto [entry, is_new] = object.attributes.try_emplace(name);
    if (is_new && object.value.isObject()) {
      if (const auto* value = reader_.Find(object.value.toObjectRef(), name)) {
        if (const auto held = Locate(*value)) entry->second.insert(*held);
      }
    }
    return entry->second;
  }

  void Add(const Locations& from, Locations& to) {
    for (const int location : from) changed_ |= to.insert(location).second;
  }

  void Flow(const Locations& from, const jit::Value* to) {
    for (const int location : from) {
      if (MayBeOfType(locations_[location].kind, to->type())) {
        changed_ |= points_to_[to].insert(location).second;
      }
    }
  }

  void Flow(c10::ArrayRef<jit::Value*> from, c10::ArrayRef<jit::Value*> to) {
    for (size_t i = 0; i < to.size(); ++i) Flow(Of(from[i]), to[i]);
  }

  // What the containers among `outer` hold, at any depth.
  Locations Inside(const Locations& outer) const {
    Locations inside;
    std::vector<int> pending(outer.begin(), outer.end());
    while (!pending.empty()) {
      const Location& container = locations_[pending.back()];
      pending.pop_back();
      for (const int element : container.contents) {
        if (inside.insert(element).second) pending.push_back(element);
      }
    }
    return inside;
  }

  Locations OfAll(c10::ArrayRef<jit::Value*> values) const {
    Locations all;
    for (const jit::Value* value : values) {
      all.insert(Of(value).begin(), Of(value).end());
    }
    return all;
  }

  // Unknown code gets `given`. Returns all that it can reach from there.
  Locations Escape(Locations given) {
    std::vector<int> pending(given.begin(), given.end());
    const auto reach = [&](const Locations& more) {
      for (const int location : more) {
        if (given.insert(location).second) pending.push_back(location);
      }
    };
    while (!pending.empty()) {
      const int index = pending.back();
      pending.pop_back();
      Location& location = locations_[index];
      location.written = location.escaped = true;
      if (location.value.isObject() && !location.value.isCustomClass()) {
        const c10::ClassTypePtr type = location.value.toObjectRef().type();
        for (const c10::ClassAttribute& attribute : type->getAttributes()) {
          Attribute(index, attribute.getName());
        }
      }
      reach(location.contents);
      for (const auto& [name, held] : location.attributes) reach(held);
    }
    return given;
  }

  void Visit(jit::Node& node) {
    switch (node.kind()) {
      case prim::Constant:
        if (MayBeMutable(node.output()->type()) && Of(node.output()).empty()) {
          const c10::IValue value =
              jit::toIValue(node.output()).value_or(c10::IValue());
          if (const auto location = Locate(value))
            Flow({*location}, node.output());
        }
        return;
      case prim::GetAttr:
        for (const int owner : Of(node.input())) {
          Flow(Attribute(owner, node.s(c10::attr::name)), node.output());
        }
        return;
      case prim::SetAttr:
        for (const int owner : Of(node.input(0))) {
          locations_[owner].written = true;
          locations_[owner].assigned.insert(node.s(c10::attr::name));
          Add(Of(node.input(1)), Attribute(owner, node.s(c10::attr::name)));
        }
        return;
      case prim::If:
        for (jit::Block* block : node.blocks()) {
          Flow(block->outputs(), node.outputs());
        }
        return;
      case prim::Loop:
        return VisitLoop(node);
      case prim::ModuleContainerIndex:
        return Produce(Escape(Of(node.input(0))), node);
      case prim::unchecked_cast:
        return Flow(node.inputs(), node.outputs());
      case prim::CreateObject:
      case prim::DictConstruct:
      case prim::ListConstruct:
      case prim::TupleConstruct:
        if (MayHoldMutables(node.output()->type())) {
          Add(OfAll(node.inputs()), locations_[Fresh(node.output())].contents);
        }
        return;
      default:
        return VisitCall(node);
    }
  }

  void VisitLoop(jit::Node& loop) {
    jit::Block& body = *loop.blocks()[0];
    for (const auto carried :
         {loop.inputs().slice(2), body.outputs().slice(1)}) {
      Flow(carried, body.inputs().slice(1));
      Flow(carried, loop.outputs());
    }
  }

  void VisitCall(jit::Node& node) {
    if (jit::Graph* body = SubgraphOf(node)) return VisitFork(node, *body);
    Locations given = OfAll(node.inputs());
    if (given.empty()) return Produce({}, node);
    if (IsHarmlessPrimitive(node)) return Produce(Inside(given), node);
    if (const c10::FunctionSchema* schema = FullSchema(node)) {
      return VisitOperator(node, *schema, given);
    }
    Locations reached = Escape(std::move(given));
    reached.insert(kForeign);
    Produce(reached, node);
  }

  // As in PyTorch, a tensor that is handed to another thread stays state.
  void VisitFork(jit::Node& fork, jit::Graph& body) {
    Flow(fork.inputs(), body.inputs());
    for (const int location : OfAll(fork.inputs())) {
      locations_[location].written |= locations_[location].value.isTensor();
    }
    Add(OfAll(body.outputs()), locations_[Fresh(fork.output())].contents);
  }

  void VisitOperator(jit::Node& node, const c10::FunctionSchema& schema,
                     const Locations& given) {
    // TorchScript's own operators rearrange containers; the dispatcher's write
    // the tensors in them.
    const bool on_tensors = node.getOperator().isC10Op();
    Locations returned = on_tensors ? Locations() : Inside(given);
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Locations& input = Of(node.input(i));
      if (input.empty() || !MayReturnInput(node, schema, i)) continue;
      returned.insert(input.begin(), input.end());
      returned.merge(Inside(input));
    }
    for (const jit::Value* target : WrittenInputs(node)) {
      for (const int location : Of(target)) {
        locations_[location].written = true;
        if (on_tensors || locations_[location].kind == TypeKind::TensorType) {
          continue;
        }
        Locations stored = OfAll(node.inputs().slice(1));
        stored.merge(Inside(stored));
        Add(stored, locations_[location].contents);
      }
      if (!on_tensors) continue;
      for (const int location : Inside(Of(target))) {
        locations_[location].written = true;
      }
    }
    Produce(returned, node);
  }

  // Each result of `node` is one of `known`, or a new container of them.
  void Produce(const Locations& known, jit::Node& node) {
    for (const jit::Value* result : node.outputs()) {
      Flow(known, result);
      if (!MayHoldMutables(result->type())) continue;
      const int fresh = Fresh(result);
      Add(known, locations_[fresh].contents);
      // It stands for the new containers inside it too.
      if (std::ranges::any_of(result->type()->containedTypes(),
                              MayHoldMutables)) {
        locations_[fresh].kind = TypeKind::AnyType;
        Add({fresh}, locations_[fresh].contents);
      }
    }
  }

  AttributeReader reader_;
  std::deque<Location> locations_;
  absl::flat_hash_map<std::pair<const void*, bool>, int> state_;
  absl::flat_hash_map<const jit::Value*, int> fresh_;
  absl::node_hash_map<const jit::Value*, Locations> points_to_;
  absl::flat_hash_set<const void*> returned_;
  Locations contained_modules_;
  const Locations nowhere_;
  bool changed_ = false;
};

const void* MemoryOf(const c10::IValue& value) {
  if (value.isTensor() && value.toTensor().has_storage()) {
    return value.toTensor().storage().unsafeGetStorageImpl();
  }
  return Identity(value);
}

StateUsage::StateUsage(absl::Span<const EntryPoint> entries,
                       absl::Span<const Slot> pinned)
    : analysis_(std::make_unique<Analysis>(entries, pinned)) {}

StateUsage::~StateUsage() = default;

ScriptObject StateUsage::SoleObject(const jit::Value& value) const {
  const std::vector<ScriptObject> objects = Objects(value);
  return objects.size() == 1 && analysis_->Of(&value).size() == 1
             ? objects[0]
             : ScriptObject();
}

std::vector<ScriptObject> StateUsage::Objects(const jit::Value& value) const {
  std::vector<ScriptObject> objects;
  for (const int location : analysis_->Of(&value)) {
    const c10::IValue& known = analysis_->at(location).value;
    if (known.isObject() && *known.type() == *value.type()) {
      objects.push_back(known.toObject());
    }
  }
  return objects;
}

bool StateUsage::IsAssigned(const Slot& slot) const {
  const Location* owner = analysis_->Find(slot.owner, false);
  return owner != nullptr &&
         (owner->escaped || owner->assigned.contains(slot.name));
}

bool StateUsage::IsWritten(const c10::IValue& value) const {
  const Location* location = analysis_->Find(value, false);
  return (location != nullptr && location->written) ||
         IsWrittenAsElement(value);
}

bool StateUsage::IsWrittenAsElement(const c10::IValue& tensor) const {
  const Location* location = analysis_->Find(tensor, true);
  return location != nullptr && location->written;
}

bool StateUsage::IsReturned(const ScriptObject& module) const {
  return analysis_->IsReturned(module);
}

std::vector<ScriptObject> StateUsage::EscapedModules() const {
  std::vector<ScriptObject> modules;
  for (const Location& location : analysis_->locations()) {
    if (location.escaped && IsModule(location.value)) {
      modules.push_back(location.value.toObject());
    }
  }
  return modules;
}

}  // namespace graft
