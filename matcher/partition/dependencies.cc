#include "graft/matcher/partition/dependencies.h"

#include <cstdint>
#include <optional>
#include <vector>

#include "graft/ir/effects.h"
#include "graft/matcher/predicates.h"

namespace graft::partition {
namespace {

// Orders the accesses to everything that calls share: each class of aliased
// values that is written, the random generator, and the world outside.
class Hazards {
 public:
  Hazards(const Graph& graph, std::vector<uint32_t>& edges)
      : graph_(graph), edges_(edges) {}

  // Adds the edges that `node` gives the call that it is, or is inside.
  void Add(uint32_t call, const Node& node) {
    call_ = call;
    for (const Value* operand : node.operands()) Read(MemoryOf(*operand));
    const NodeEffects effects = EffectsOf(node);
    for (const Value* written : effects.writes) {
      Write(MemoryOf(*written));
      // A failed assertion must leave the inputs and the state as it did.
      if (effects_.Escapes(*written)) Read(kWorld);
    }
    if (effects.random || effects.barrier) Write(kGenerator);
    // A type assertion holds if the inputs have passed their check.
    if (effects.barrier || (effects.observable && !IsTypeAssertion(node))) {
      Write(kWorld);
    }
    if (effects.barrier) WriteAllExposed(node);
    for (const Block* block : node.blocks()) {
      for (const Node* inner : *block) Add(call, *inner);
    }
  }

  // True if the last call that was added touches nothing that is shared.
  bool WasIndependent() const { return last_access_ != call_; }

 private:
  static constexpr uint32_t kGenerator = 0;
  static constexpr uint32_t kWorld = 1;

  struct Resource {
    uint32_t writer = kNone;
    std::vector<uint32_t> readers;  // Since that write.
  };

  // kNone for memory that nothing writes.
  uint32_t MemoryOf(const Value& value) {
    if (!effects_.IsWritten(value)) return kNone;
    if (memory_.empty()) memory_.assign(graph_.value_id_limit(), kNone);
    if (memory_[value.id()] == kNone) {
      for (const Value* alias : effects_.Aliases(value)) {
        memory_[alias->id()] = resources_.size();
      }
      resources_.emplace_back();
    }
    return memory_[value.id()];
  }

  // What barriers reach is one class, which any of its values can name.
  void WriteAllExposed(const Node& barrier) {
    if (!exposed_) exposed_ = MemoryOfInputsAndState();
    for (const auto values : {barrier.operands(), barrier.results()}) {
      for (const Value* value : values) {
        if (*exposed_ == kNone) exposed_ = MemoryOf(*value);
      }
    }
    Write(*exposed_);
  }

  uint32_t MemoryOfInputsAndState() {
    for (const Node* node : graph_.AllNodes()) {
      const bool exposed =
          node->kind() == NodeKind::kGetAttr
              ? node->attribute().role != Attribute::Role::kConstant
              : node->kind() == NodeKind::kPlaceholder &&
                    node->parent() == &graph_.body();
      if (exposed && node->result()->type().may_be_mutable()) {
        return MemoryOf(*node->result());
      }
    }
    return kNone;
  }

  void Follow(uint32_t earlier) {
    last_access_ = call_;
    if (earlier != kNone && earlier != call_) edges_.push_back(earlier);
  }

  void Read(uint32_t resource) {
    if (resource == kNone) return;
    Follow(resources_[resource].writer);
    resources_[resource].readers.push_back(call_);
  }

  void Write(uint32_t resource) {
    if (resource == kNone) return;
    auto& [writer, readers] = resources_[resource];
    Follow(writer);
    for (const uint32_t reader : readers) Follow(reader);
    readers.clear();
    writer = call_;
  }

  const Graph& graph_;
  const Effects effects_{graph_};
  std::vector<uint32_t>& edges_;
  std::vector<Resource> resources_{2};
  std::vector<uint32_t> memory_;  // By value id.
  std::optional<uint32_t> exposed_;
  uint32_t call_ = kNone;
  uint32_t last_access_ = kNone;
};

}  // namespace

bool IsCall(const Node& node) {
  return node.kind() != NodeKind::kPlaceholder &&
         node.kind() != NodeKind::kGetAttr && node.kind() != NodeKind::kOutput;
}

Dependencies::Dependencies(const Graph& graph)
    : positions_(graph.node_id_limit(), kNone) {
  Hazards hazards(graph, edges_);
  for (const Node* node : graph.body()) {
    if (!IsCall(*node)) continue;
    const uint32_t call = calls_.size();
    calls_.push_back(node);
    positions_[node->id()] = call;
    hazards.Add(call, *node);
    bool preparation = hazards.WasIndependent();
    const auto follow = [&](absl::Span<Value* const> values) {
      for (const Value* value : values) {
        const uint32_t producer = PositionOf(*value->node());
        if (producer == kNone) {
          preparation &= value->node()->kind() == NodeKind::kGetAttr;
        } else {
          preparation &= preparation_[producer];
          edges_.push_back(producer);
        }
      }
    };
    follow(node->operands());
    if (!node->blocks().empty()) follow(CapturedValues(*node));
    preparation_.push_back(preparation);
    starts_.push_back(edges_.size());
  }
}

}  // namespace graft::partition
