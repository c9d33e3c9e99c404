#include "graft/ir/effects.h"

#include <algorithm>
#include <deque>
#include <set>
#include <string>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"

namespace graft {
namespace {

struct ProgramOrder {
  bool operator()(const Node* a, const Node* b) const {
    return a->IsBefore(*b);
  }
};

// Values that may share memory. A container is in the class of its elements.
struct AliasClass {
  // The first writer from `begin` on and before `end`; null is past the graph.
  const Node* WriterIn(const Node* begin, const Node* end) const {
    if (begin == nullptr) return nullptr;
    auto found = writers.lower_bound(begin);
    if (found == writers.end()) return nullptr;
    return end == nullptr || (*found)->IsBefore(*end) ? *found : nullptr;
  }

  std::vector<const Value*> members;
  std::set<const Node*, ProgramOrder> writers;
  bool input = false;
  bool attribute = false;
  bool output = false;
};

bool IsLoop(const Node& node) {
  return node.op() == "prim.Loop" ||
         std::ranges::any_of(node.blocks(), [](const Block* block) {
           return block->first()->kind() == NodeKind::kPlaceholder;
         });
}

// The first node after `node` and its blocks; null at the end of the graph.
const Node* Following(const Node* node) {
  while (node != nullptr && node->next() == nullptr)
    node = node->parent()->owner();
  return node == nullptr ? nullptr : node->next();
}

const Node* Outermost(const Node& node) {
  return AncestorIn(node.parent()->graph().body(), node);
}

}  // namespace

class Effects::Impl : public Graph::Listener {
 public:
  explicit Impl(const Graph& graph) {
    for (Node* node : graph.AllNodes()) Add(*node);
  }
  ~Impl() override {
    if (tracked_ != nullptr) tracked_->graph().RemoveListener(this);
  }

  void Track(Graph& graph) {
    tracked_ = &graph.body();
    graph.AddListener(this);
  }

  void Inserted(Node* node) override { Add(*node); }
  void Erasing(Node* node) override { Remove(*node); }
  void Changed(Node* node) override {
    Remove(*node);
    Add(*node);
  }

  // Null for a value that nothing aliases or writes.
  const AliasClass* Find(const Value& value) const {
    return value.id() < class_of_.size() ? class_of_[value.id()] : nullptr;
  }
  bool IsUnknown(const Value& value) const {
    return unknown_ != nullptr && Find(value) == unknown_;
  }

 private:
  // An attribute's memory, or its name if it has no payload.
  using StorageKey = std::variant<const void*, std::string>;
  struct Storage {
    const Value* first = nullptr;
    int attributes = 0;
  };

  AliasClass* ClassOf(const Value& value) {
    if (value.id() >= class_of_.size()) class_of_.resize(value.id() + 1);
    AliasClass*& alias_class = class_of_[value.id()];
    if (alias_class == nullptr) {
      alias_class = &classes_.emplace_back();
      alias_class->members.push_back(&value);
    }
    return alias_class;
  }

  // Puts `value` in the class `into`, which may be null, and returns the class.
  // The smaller class moves, so that lookups stay direct and need no locks.
  AliasClass* Join(AliasClass* into, const Value* value) {
    if (!value->type().may_be_mutable()) return into;
    AliasClass* from = ClassOf(*value);
    if (into == nullptr || into == from) return from;
    if (into->members.size() < from->members.size()) std::swap(into, from);
    for (const Value* member : from->members) {
      class_of_[member->id()] = into;
      into->members.push_back(member);
    }
    if (into->writers.size() < from->writers.size())
      into->writers.swap(from->writers);
    into->writers.merge(from->writers);
    into->input |= from->input;
    into->attribute |= from->attribute;
    into->output |= from->output;
    if (unknown_ == from) unknown_ = into;
    if (inputs_ == from) inputs_ = into;
    *from = {};
    return into;
  }

  AliasClass* JoinAll(AliasClass* into, absl::Span<Value* const> values) {
    for (const Value* value : values) into = Join(into, value);
    return into;
  }

  void Add(const Node& node) {
    if (node.kind() == NodeKind::kGetAttr) {
      AddAttribute(node);
    } else if (node.kind() != NodeKind::kPlaceholder &&
               node.kind() != NodeKind::kOutput) {
      AddCall(node);
    } else if (const Node* owner = node.parent()->owner()) {
      AddBlockBoundary(*owner, node);
    } else if (node.kind() == NodeKind::kOutput) {
      for (const Value* value : node.operands()) {
        if (value->type().may_be_mutable()) ClassOf(*value)->output = true;
      }
    } else if (node.result()->type().may_be_mutable()) {
      inputs_ = Join(inputs_, node.result());
      inputs_->input = true;
      Expose(node.result());
    }
  }

  // Says that a barrier, if there is or will be one, can reach `value`.
  void Expose(const Value* value) {
    if (unknown_ == nullptr) {
      exposed_.push_back(value);
    } else {
      Join(unknown_, value);
    }
  }

  void AddAttribute(const Node& node) {
    const Value* value = node.result();
    const Payload* payload = node.attribute().payload.get();
    if (!value->type().may_be_mutable()) return;
    ClassOf(*value)->attribute = true;
    if (node.attribute().role != Attribute::Role::kConstant) Expose(value);
    if (payload != nullptr && payload->storage() == nullptr) return;

    StorageKey& key = storage_of_[&node];
    key = payload != nullptr ? StorageKey(payload->storage()) : node.target();
    Storage& storage = storages_[key];
    if (storage.attributes++ == 0) storage.first = value;
    Join(ClassOf(*storage.first), value);
  }

  void AddCall(const Node& node) {
    NodeEffects effects = EffectsOf(node);
    if (effects.barrier) {
      if (unknown_ == nullptr) {
        unknown_ = &classes_.emplace_back();
        for (const Value* value : std::exchange(exposed_, {}))
          Join(unknown_, value);
      }
      JoinAll(JoinAll(unknown_, effects.aliases), node.results());
      unknown_->writers.insert(&node);
      writes_[&node];
      return;
    }
    if (!effects.aliases.empty()) {
      JoinAll(JoinAll(nullptr, effects.aliases), node.results());
    }
    if (effects.writes.empty()) return;
    for (const Value* value : effects.writes)
      ClassOf(*value)->writers.insert(&node);
    writes_[&node] = std::move(effects.writes);
  }

  // Joins what enters or leaves a block, at `boundary`, to the outside.
  void AddBlockBoundary(const Node& owner, const Node& boundary) {
    const bool barrier = EffectsOf(owner).barrier;
    if (!barrier && !IsLoop(owner) &&
        boundary.args().size() == owner.results().size()) {
      for (const Value* result : owner.results()) {
        boundary.arg(result->index()).ForEachValue([&](const Value* value) {
          Join(Join(nullptr, result), value);
        });
      }
      return;
    }
    AliasClass* carried =
        JoinAll(barrier ? unknown_ : nullptr, owner.operands());
    carried = JoinAll(JoinAll(carried, owner.results()), boundary.operands());
    JoinAll(carried, boundary.parent()->parameters());
  }

  void Remove(const Node& node) {
    if (auto written = writes_.extract(&node)) {
      for (const Value* value : written.mapped())
        ClassOf(*value)->writers.erase(&node);
      if (written.mapped().empty()) unknown_->writers.erase(&node);
    }
    // A freed storage's address may come back as that of an unrelated one.
    if (auto key = storage_of_.extract(&node)) {
      if (--storages_[key.mapped()].attributes == 0)
        storages_.erase(key.mapped());
    }
  }

  Block* tracked_ = nullptr;  // A block, since it follows a graph that moves.
  std::deque<AliasClass> classes_;
  std::vector<AliasClass*> class_of_;  // By value id.
  AliasClass* inputs_ = nullptr;
  AliasClass* unknown_ = nullptr;  // All that a barrier can reach.
  std::vector<const Value*> exposed_;
  // What each writer writes; nothing is listed for a barrier.
  absl::flat_hash_map<const Node*, std::vector<Value*>> writes_;
  absl::flat_hash_map<const Node*, StorageKey> storage_of_;
  absl::flat_hash_map<StorageKey, Storage> storages_;
};

Effects::Effects(const Graph& graph) : impl_(std::make_unique<Impl>(graph)) {}
Effects::Effects(Effects&& other) noexcept = default;
Effects& Effects::operator=(Effects&& other) noexcept = default;
Effects::~Effects() = default;

Effects Effects::Tracking(Graph& graph) {
  Effects effects(graph);
  effects.impl_->Track(graph);
  return effects;
}

bool Effects::MayAlias(const Value& a, const Value& b) const {
  const AliasClass* alias_class = impl_->Find(a);
  return &a == &b || (alias_class != nullptr && alias_class == impl_->Find(b));
}

std::vector<const Value*> Effects::Aliases(const Value& value) const {
  const AliasClass* alias_class = impl_->Find(value);
  if (alias_class == nullptr) return {&value};
  std::vector<const Value*> aliases = alias_class->members;
  std::erase_if(aliases,
                [](const Value* alias) { return alias->node()->erased(); });
  return aliases;
}

bool Effects::IsWritten(const Value& value) const {
  const AliasClass* alias_class = impl_->Find(value);
  return alias_class != nullptr && !alias_class->writers.empty();
}

const Node* Effects::WriterBetween(const Value& value, const Node& from,
                                   const Node& to) const {
  if (!IsWritten(value)) return nullptr;
  const Node* first = &from;
  while (AncestorIn(*first->parent(), to) == nullptr)
    first = first->parent()->owner();
  const Node* last = AncestorIn(*first->parent(), to);
  if (last->IsBefore(*first) && last->parent()->owner() != nullptr) {
    // Only a further turn of a loop leads back.
    first = last = Outermost(from);
  }
  const bool whole_first = first != &from || (first == last && last != &to);
  return impl_->Find(value)->WriterIn(whole_first ? first : Following(first),
                                      last == &to ? last : Following(last));
}

const Node* Effects::WriterAfter(const Value& value, const Node& from) const {
  if (!IsWritten(value)) return nullptr;
  const Node* outermost = Outermost(from);
  return impl_->Find(value)->WriterIn(
      outermost == &from ? from.next() : outermost, nullptr);
}

bool Effects::MayAliasInput(const Value& value) const {
  const AliasClass* alias_class = impl_->Find(value);
  return alias_class != nullptr && alias_class->input;
}

bool Effects::MayAliasAttribute(const Value& value) const {
  const AliasClass* alias_class = impl_->Find(value);
  return alias_class != nullptr && alias_class->attribute;
}

bool Effects::MayAliasOutput(const Value& value) const {
  const AliasClass* alias_class = impl_->Find(value);
  return alias_class != nullptr && alias_class->output;
}

bool Effects::Escapes(const Value& value) const {
  return MayAliasInput(value) || MayAliasAttribute(value) ||
         MayAliasOutput(value) || impl_->IsUnknown(value);
}

bool Effects::IsConstant(const Value& value) const {
  const Node& node = *value.node();
  return node.kind() == NodeKind::kGetAttr &&
         node.attribute().role == Attribute::Role::kConstant &&
         !IsWritten(value);
}

bool Effects::IsPure(const Node& node) const {
  const NodeEffects effects = EffectsOf(node);
  if (!effects.writes.empty() || effects.random || effects.observable ||
      effects.barrier) {
    return false;
  }
  return std::ranges::all_of(node.blocks(), [this](const Block* block) {
    return std::all_of(block->begin(), block->end(),
                       [this](const Node* inner) { return IsPure(*inner); });
  });
}

}  // namespace graft
