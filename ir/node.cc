#include "graft/ir/node.h"

#include <algorithm>
#include <optional>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_set.h"

namespace graft {
namespace {

const Argument& NoArgument() {
  static const absl::NoDestructor<Argument> kNone;
  return *kNone;
}

void CollectCaptures(const Node& owner, const Node& node,
                     absl::flat_hash_set<Value*>& seen,
                     std::vector<Value*>& captures) {
  for (const Block* block : node.blocks()) {
    for (const Node* inner : *block) {
      for (Value* operand : inner->operands()) {
        const bool outer =
            operand->node()->parent()->depth() <= owner.parent()->depth();
        if (outer && seen.insert(operand).second) captures.push_back(operand);
      }
      CollectCaptures(owner, *inner, seen, captures);
    }
  }
}

}  // namespace

Node* Value::sole_user() const {
  if (uses_.empty()) return nullptr;
  Node* user = uses_.front().user;
  const bool sole = std::ranges::all_of(
      uses_, [user](const Use& use) { return use.user == user; });
  return sole ? user : nullptr;
}

absl::string_view Node::op() const {
  const absl::string_view name = target();
  if (kind_ != NodeKind::kCallFunction) return name;
  // Only "namespace.name.overload" has an overload. Python's functions, such as
  // "torch.nn.functional.relu", have none.
  const size_t first = name.find('.');
  const size_t last = name.rfind('.');
  const bool overloaded = first != last && name.find('.', first + 1) == last &&
                          name.substr(0, first) != "torch";
  return overloaded ? name.substr(0, last) : name;
}

bool Node::Has(Trait trait) const {
  if (schema_ != nullptr) return schema_->traits.Has(trait);
  return kind_ == NodeKind::kCallFunction &&
         ListedTraits(op(), target()).Has(trait);
}

const Argument& Node::arg(size_t index) const {
  return index < args_.size() ? args_[index] : NoArgument();
}

const Argument& Node::arg(absl::string_view name) const {
  if (schema_ != nullptr) {
    const std::optional<size_t> index = schema_->IndexOf(name);
    return index ? arg(*index) : NoArgument();
  }
  auto found = std::ranges::find(kwargs_, name, &NamedArgument::name);
  return found == kwargs_.end() ? NoArgument() : found->argument;
}

bool Node::IsBefore(const Node& other) const {
  const Node* a = this;
  const Node* b = &other;
  while (a->parent_->depth() > b->parent_->depth()) a = a->parent_->owner();
  while (b->parent_->depth() > a->parent_->depth()) b = b->parent_->owner();
  if (a == b) return a == this && b != &other;
  while (a->parent_ != b->parent_) {
    const Node* owner = a->parent_->owner();
    if (owner == b->parent_->owner()) {
      return std::ranges::find(owner->blocks_, a->parent_) <
             std::ranges::find(owner->blocks_, b->parent_);
    }
    a = owner;
    b = b->parent_->owner();
  }
  return a->order_ < b->order_;
}

std::string Node::label() const {
  if (!layers_.empty()) return layers_.front();
  if (results_.empty() || kind_ == NodeKind::kGetAttr ||
      kind_ == NodeKind::kCallModule) {
    return target();
  }
  return results_.front()->name();
}

std::vector<Value*> Block::parameters() const {
  std::vector<Value*> parameters;
  for (Node* node = first_; node->kind() == NodeKind::kPlaceholder;
       node = node->next()) {
    parameters.push_back(node->result());
  }
  return parameters;
}

std::vector<Value*> CapturedValues(const Node& node) {
  absl::flat_hash_set<Value*> seen;
  std::vector<Value*> captures;
  CollectCaptures(node, node, seen, captures);
  return captures;
}

const Node* AncestorIn(const Block& block, const Node& node) {
  const Node* ancestor = &node;
  while (ancestor != nullptr && ancestor->parent() != &block) {
    ancestor = ancestor->erased() ? nullptr : ancestor->parent()->owner();
  }
  return ancestor;
}

bool IsVisibleAt(const Value& value, const Node& position) {
  const Node& definition = *value.node();
  if (definition.erased()) return false;
  const Node* ancestor = AncestorIn(*definition.parent(), position);
  return ancestor != nullptr && definition.IsBefore(*ancestor);
}

}  // namespace graft
