#include "graft/numeric_suite/logged/tensor_names.h"

#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "graft/ir/result_layers.h"
#include "graft/ir/traits.h"
#include "graft/ops/parts.h"
#include "graft/ops/quantization.h"

namespace graft {
namespace {

// The calls that compute layers, in the order in which they end. Rounding
// belongs to a layer too, but a name means the real numbers.
void AppendCalls(const Block& block, std::vector<const Node*>& calls) {
  for (const Node* node : block) {
    for (const Block* nested : node->blocks()) AppendCalls(*nested, calls);
    if (!node->layers().empty() && !node->results().empty() &&
        node->kind() != NodeKind::kGetAttr && !IsQuantize(*node) &&
        !IsDequantize(*node)) {
      calls.push_back(node);
    }
  }
}

bool IsInLoop(const Node& node) {
  for (const Block* block = node.parent(); block->owner() != nullptr;
       block = block->owner()->parent()) {
    if (block->first()->kind() == NodeKind::kPlaceholder) return true;
  }
  return false;
}

// A part may be copied for the sake of its strides before it gets its name.
const Value* CopyOf(const Value& part) {
  const Node* reader = part.sole_user();
  const bool copies = reader != nullptr && reader->Has(Trait::kConverts);
  return copies ? reader->result() : &part;
}

}  // namespace

TensorNames::TensorNames(const Graph& graph) {
  std::vector<const Node*> calls;
  AppendCalls(graph.body(), calls);
  for (const Node* call : calls) {
    for (const std::string& layer : call->layers()) absorbers_[layer] = call;
  }
  std::erase_if(calls, [](const Node* call) { return IsInLoop(*call); });
  for (const Node* call : calls) {
    for (const Value* result : call->results()) {
      if (!result->type().may_be_mutable()) continue;
      if (HasStatedResultLayer(*result)) {
        values_[ResultLayer(*result)] = result;
      } else if (Absorber(call->layers().back()) == call) {
        values_.try_emplace(ResultLayer(*result), result);
      }
    }
  }
  for (const auto& [name, value] : values_) names_[value->name()] = name;

  for (const Node* call : calls) {
    if (call->layers().size() < 2 || !NameOf(*call->result()).empty()) continue;
    std::vector<absl::string_view> parts;
    for (const Value* part : PartsOf(*call->result())) {
      parts.push_back(NameOf(NameOf(*part).empty() ? *CopyOf(*part) : *part));
    }
    if (parts.size() < 2 || absl::c_linear_search(parts, "")) continue;
    names_.emplace(call->result()->name(),
                   absl::StrJoin(parts, absl::string_view(&kJoiner, 1)));
  }
}

absl::string_view TensorNames::NameOf(const Value& value) const {
  const auto found = names_.find(value.name());
  return found == names_.end() ? absl::string_view() : found->second;
}

const Value* TensorNames::Find(absl::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : found->second;
}

const Node* TensorNames::Absorber(absl::string_view layer) const {
  const auto found = absorbers_.find(layer);
  return found == absorbers_.end() ? nullptr : found->second;
}

}  // namespace graft
