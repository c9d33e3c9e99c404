#include "graft/model/torchscript/module_writer.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/torchscript/class_factory.h"
#include "graft/model/torchscript/graph_reader.h"
#include "graft/model/torchscript/graph_writer.h"
#include "graft/model/torchscript/module_state.h"
#include "graft/model/torchscript/signed_zeros.h"
#include "graft/model/torchscript/specializer.h"

namespace graft {
namespace {

// The get_attr nodes of `model`: the module itself, then parents before
// children.
absl::StatusOr<std::vector<const Node*>> AttributesOf(const Model& model) {
  std::vector<const Node*> attributes;
  for (const Method& method : model.methods()) {
    for (const Node* node : method.graph.AllNodes()) {
      if (node->kind() != NodeKind::kGetAttr) continue;
      if (AttributeValue(*node->result()) == nullptr) {
        return absl::FailedPreconditionError(
            absl::StrCat("attribute '", node->target(), "' has no value"));
      }
      attributes.push_back(node);
    }
  }
  std::ranges::stable_sort(attributes, {}, [](const Node* node) {
    return node->target() == kSelfAttribute ? 0 : node->target().size();
  });
  return attributes;
}

// Gives each attribute its place in a copy of the original module.
class StateWriter {
 public:
  StateWriter(const ScriptObject& original, Storage storage)
      : copier_(storage), root_(original) {}

  // Returns an object of `derived`, which gets the attributes that it needs.
  ScriptObject Write(const std::vector<const Node*>& attributes,
                     const c10::ClassTypePtr& derived, ClassFactory& classes) {
    if (!attributes.empty() && attributes[0]->target() == kSelfAttribute) {
      root_ = AttributeValue(*attributes[0]->result())->toObject();
    }
    root_ = copier_.Copy(root_).toObject();
    const c10::ClassTypePtr type = root_->type();
    for (size_t slot = 0; slot < type->numAttributes(); ++slot) {
      derived->addAttribute(type->getAttributeName(slot),
                            classes.Map(type->getAttribute(slot)),
                            type->is_parameter(slot), type->is_buffer(slot));
    }
    for (const Node* node : attributes) Place(*node, *derived);

    ScriptObject module = classes.Instantiate(derived);
    size_t slot = 0;
    for (const c10::IValue& value : root_->slots())
      module->setSlot(slot++, value);
    for (const c10::IValue& value : added_) module->setSlot(slot++, value);
    return module;
  }

  const AttributePlacements& placements() const { return placements_; }

 private:
  using Placement = AttributePlacements::mapped_type;

  void Place(const Node& node, c10::ClassType& derived) {
    const c10::IValue& value = *AttributeValue(*node.result());
    const auto key = std::pair(node.target(), Identity(value));
    if (key.second == nullptr || !placed_.contains(key)) {
      placed_.insert_or_assign(key,
                               FindPlace(node, copier_.Copy(value), derived));
    }
    placements_.emplace(&node, placed_.at(key));
  }

  Placement FindPlace(const Node& node, const c10::IValue& value,
                      c10::ClassType& derived) {
    const auto path = [](std::string name) {
      return Placement(std::in_place_type<std::string>, std::move(name));
    };
    if (node.target() == kSelfAttribute) return path("");
    const Attribute::Role role = node.attribute().role;
    if (role == Attribute::Role::kConstant) {
      if (CanBeConstant(value) && zeros_.Admit(value)) {
        return Placement(std::in_place_type<c10::IValue>, AsConstant(value));
      }
    } else if (Assign(node.target(), value)) {
      return path(node.target());
    }
    std::string name = node.target();
    std::ranges::replace_if(
        name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
    name = absl::StrCat("graft_", added_.size(), "_", name);
    while (derived.hasAttribute(name)) name += '_';
    const bool parameter = role == Attribute::Role::kParameter;
    derived.addAttribute(name, unshapedType(value.type()),
                         value.isTensor() && parameter,
                         value.isTensor() && !parameter);
    added_.push_back(value);
    return path(name);
  }

  // False unless the module has such an attribute, and it is free for `value`.
  bool Assign(const std::string& path, const c10::IValue& value) {
    const auto found = FindOwner(root_, path);
    if (!found) return false;
    const auto& [owner, name] = *found;
    const c10::TypePtr type = owner->type()->findAttribute(name);
    if (!type ||
        (value.isTensor() && !c10::TensorType::get()->isSubtypeOf(*type)) ||
        assigned_.try_emplace(path, Identity(value)).first->second !=
            Identity(value)) {
      return false;
    }
    owner->setAttr(name, value);
    return true;
  }

  StateCopier copier_;
  SignedZeros zeros_;
  ScriptObject root_;
  std::vector<c10::IValue> added_;
  absl::flat_hash_map<std::string, const void*> assigned_;
  absl::flat_hash_map<std::pair<std::string, const void*>, Placement> placed_;
  AttributePlacements placements_;
};

}  // namespace

absl::StatusOr<ScriptObject> WriteModule(const Model& model,
                                         const ScriptObject& original,
                                         const TypeTable& types,
                                         Storage storage) {
  const c10::ClassTypePtr type = original->type();
  ClassFactory classes;
  const c10::ClassTypePtr derived = classes.Derive(type);
  ABSL_ASSIGN_OR_RETURN(const std::vector<const Node*> attributes,
                        AttributesOf(model));
  StateWriter state(original, storage);
  ScriptObject module = state.Write(attributes, derived, classes);

  NegativeZeros zeros;
  for (const Method& method : model.methods()) {
    const jit::Function& function = type->getMethod(method.name);
    const absl::StatusOr<ScriptGraph> graph = WriteMethod(
        method.graph, function.getSchema(), derived, state.placements(), types);
    if (!graph.ok()) return InContext("method " + method.name, graph.status());
    zeros.MoveOutOf(**graph, *derived);
    classes.Define(*type, function, *graph);
  }
  std::vector<jit::Function*> unread = HooksOf(*type);
  for (jit::Function* method : type->methods()) {
    if (!IsCallable(*method)) unread.push_back(method);
  }
  for (jit::Function* function : unread) {
    const ScriptGraph graph = Specialize(BodyOf(*function));
    if (IsCallable(*function)) zeros.MoveOutOf(*graph, *derived);
    classes.Define(*type, *function, graph);
  }
  classes.AttachHooks(*type);
  zeros.SetIn(*module);
  return module;
}

}  // namespace graft
