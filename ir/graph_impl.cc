#include "graft/ir/graph_impl.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>
#include <variant>

namespace graft {
namespace {

// The room left between appended nodes, for later insertions.
constexpr uint64_t kOrderStride = uint64_t{1} << 32;

}  // namespace

Node* Graph::Impl::NewNode(NodeKind kind, absl::string_view target) {
  Node* node = &nodes.emplace_back();
  node->kind_ = kind;
  node->id_ = nodes.size() - 1;
  auto& [interned, peers] = *by_target.try_emplace(target).first;
  node->target_ = &interned;
  node->index_position_ = peers.size();
  peers.push_back(node);
  ++num_nodes;
  return node;
}

Block* Graph::Impl::NewBlock(Graph* graph, Node* owner) {
  Block* block = &blocks.emplace_back();
  block->graph_ = graph;
  block->owner_ = owner;
  block->depth_ = owner == nullptr ? 0 : owner->parent_->depth_ + 1;
  block->first_ = block->output_ = NewNode(NodeKind::kOutput, "output");
  block->output_->parent_ = block;
  block->output_->order_ = std::numeric_limits<uint64_t>::max();
  return block;
}

void Graph::Impl::AddResult(Node* node, absl::string_view name, Type type) {
  Value* value = &values.emplace_back();
  value->node_ = node;
  value->index_ = node->results_.size();
  value->id_ = values.size() - 1;
  value->name_ = UniqueName(name, by_name, value_suffixes);
  value->type_ = std::move(type);
  by_name.emplace(value->name_, value);
  node->results_.push_back(value);
}

void Graph::Impl::Dismantle(Node* node) {
  for (Block* block : node->blocks_) {
    for (Node* inner = block->output_; inner != nullptr;) {
      Dismantle(std::exchange(inner, inner->prev_));
    }
  }
  Unlink(node);
  for (Value* result : node->results_) by_name.erase(result->name_);
  std::vector<Node*>& peers = by_target.find(*node->target_)->second;
  peers[node->index_position_] = peers.back();
  peers.back()->index_position_ = node->index_position_;
  peers.pop_back();
  --num_nodes;

  Node empty;
  empty.kind_ = node->kind_;
  empty.id_ = node->id_;
  empty.target_ = node->target_;
  *node = std::move(empty);
}

// Dietz and Sleator's relabelling: spread out the shortest run of successors
// whose span exceeds the square of its length. Amortized, that is logarithmic
// even for a run of insertions at one place.
void Graph::Impl::SpreadOrderAfter(Node* node) {
  const uint64_t base = node->prev_ == nullptr ? 0 : node->prev_->order_;
  uint64_t length = 2;
  const Node* end = node->next_;
  while (end->next_ != nullptr && end->order_ - base < length * length) {
    end = end->next_;
    ++length;
  }
  const uint64_t stride = std::min((end->order_ - base) / length, kOrderStride);
  for (uint64_t order = base; node != end; node = node->next_) {
    node->order_ = order += stride;
  }
}

void Graph::Impl::Attach(Node* node, Node* before) {
  node->parent_ = before->parent_;
  node->next_ = before;
  node->prev_ = std::exchange(before->prev_, node);
  (node->prev_ == nullptr ? node->parent_->first_ : node->prev_->next_) = node;
  SpreadOrderAfter(node);
}

void Graph::Impl::Detach(Node* node) {
  node->next_->prev_ = node->prev_;
  (node->prev_ == nullptr ? node->parent_->first_ : node->prev_->next_) =
      node->next_;
}

void Graph::Impl::LinkArgument(Node* node, Argument& argument) {
  if (Value* value = argument.value()) {
    node->links_.push_back(
        {.slot = &argument, .use = static_cast<uint32_t>(value->uses_.size())});
    value->uses_.push_back(
        {.user = node,
         .operand = static_cast<uint32_t>(node->operands_.size())});
    node->operands_.push_back(value);
  } else if (auto* list = std::get_if<Argument::List>(&argument.data_)) {
    for (Argument& element : *list) LinkArgument(node, element);
  }
}

void Graph::Impl::Link(Node* node) {
  for (Argument& argument : node->args_) LinkArgument(node, argument);
  for (NamedArgument& named : node->kwargs_) LinkArgument(node, named.argument);
}

void Graph::Impl::DropUse(Node* node, size_t operand) {
  std::vector<Use>& uses = node->operands_[operand]->uses_;
  const uint32_t position = node->links_[operand].use;
  const Use last = uses.back();
  uses[position] = last;
  last.user->links_[last.operand].use = position;
  uses.pop_back();
}

void Graph::Impl::Unlink(Node* node) {
  for (size_t i = 0; i < node->operands_.size(); ++i) DropUse(node, i);
  node->operands_.clear();
  node->links_.clear();
}

void Graph::Impl::Redirect(Use use, Value* to) {
  DropUse(use.user, use.operand);
  Node::OperandLink& link = use.user->links_[use.operand];
  *link.slot = to;
  link.use = to->uses_.size();
  to->uses_.push_back(use);
  use.user->operands_[use.operand] = to;
}

void Graph::Impl::Notify(void (Listener::*event)(Node*), Node* node) const {
  for (Listener* listener : listeners) (listener->*event)(node);
}

void Graph::Impl::NotifyWithBlocks(void (Listener::*event)(Node*),
                                   Node* node) const {
  Notify(event, node);
  for (Block* block : node->blocks_) {
    for (Node* inner : *block) NotifyWithBlocks(event, inner);
  }
}

}  // namespace graft
