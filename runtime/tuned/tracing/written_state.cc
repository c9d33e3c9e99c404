#include "graft/runtime/tuned/tracing/written_state.h"

#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/model/constants.h"
#include "graft/ops/batch_norm.h"

namespace graft::tuned {
namespace {

// The value of a flag that literals and attributes decide, through at most
// `depth` branches.
std::optional<bool> KnownFlag(const Argument& flag, int depth = 4) {
  const Value* value = flag.value();
  if (value == nullptr) return flag.AsBool();
  if (const c10::IValue* attribute = AttributeValue(*value)) {
    return attribute->isBool() ? std::optional(attribute->toBool())
                               : std::nullopt;
  }
  const Node& branch = *value->node();
  if (depth == 0 || !branch.Has(Trait::kBranch)) return std::nullopt;
  const std::optional<bool> taken = KnownFlag(branch.arg(size_t{0}), depth - 1);
  if (!taken) return std::nullopt;
  return KnownFlag(branch.blocks()[*taken ? 0 : 1]->results()[value->index()],
                   depth - 1);
}

bool Writes(const Node& node, const Value* value) {
  const std::optional<BatchNorm> norm = AsBatchNorm(node);
  if (norm && KnownFlag(norm->training) == false) return false;
  return absl::c_linear_search(EffectsOf(node).writes, value);
}

bool HasWriter(const Value* value) {
  return absl::c_any_of(
      value->uses(), [&](const Use& use) { return Writes(*use.user, value); });
}

}  // namespace

std::vector<const void*> StoragesOf(const Node& attribute) {
  std::vector<const void*> storages = {
      attribute.attribute().payload->storage()};
  const c10::IValue* content = AttributeValue(*attribute.result());
  if (content == nullptr || content->isTensor()) return storages;
  content->visit([&](const c10::IValue& part) {
    if (part.isTensor()) storages.push_back(MakePayload(part)->storage());
    return false;
  });
  return storages;
}

void AddWrittenStorages(const Graph& graph, const Effects& effects,
                        absl::flat_hash_set<const void*>& storages) {
  const std::vector<Node*> nodes = graph.AllNodes();
  const bool has_barrier = absl::c_any_of(
      nodes, [](const Node* node) { return EffectsOf(*node).barrier; });
  for (const Node* node : nodes) {
    if (node->kind() != NodeKind::kGetAttr ||
        node->attribute().payload == nullptr ||
        !effects.IsWritten(*node->result())) {
      continue;
    }
    if (has_barrier ||
        absl::c_any_of(effects.Aliases(*node->result()), HasWriter)) {
      for (const void* storage : StoragesOf(*node)) storages.insert(storage);
    }
  }
}

}  // namespace graft::tuned
