#include "graft/workflows/partition/groups.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/ops/groups.h"
#include "graft/ops/quantization.h"
#include "graft/quant_patterns/fused_groups.h"

namespace graft {
namespace {

using Group = std::vector<const Node*>;

bool IsConversion(const Node& node) {
  return IsQuantize(node) || IsDequantize(node) || ChoosesRange(node);
}

const Node* SoleReader(const Node& node) {
  return node.results().size() == 1 ? node.result()->sole_user() : nullptr;
}

bool ReadsDequantized(const Node* node) {
  return absl::c_any_of(node->operands(), [](const Value* operand) {
    return IsDequantize(*operand->node());
  });
}

// A quantized layer reads integers through its dequantizes, and makes integers
// through its quantize, so a region's boundary falls between a quantize and the
// next dequantize. A conversion with no layer on one side joins the other.
void AddQuantizedGroups(const Graph& graph, absl::Span<const FusedGroup> chains,
                        std::vector<Group>& groups) {
  absl::flat_hash_set<const Node*> closing;
  for (const FusedGroup& chain : chains) {
    const Node* next = SoleReader(*chain.last());
    if (next == nullptr || !IsQuantize(*next) || IsConversion(*chain.last()) ||
        absl::c_none_of(chain.nodes, ReadsDequantized)) {
      continue;
    }
    groups.emplace_back(chain.nodes.begin(), chain.nodes.end()).push_back(next);
    closing.insert(next);
  }
  for (const Node* node : graph.AllNodes()) {
    if (!IsConversion(*node) || node->results().empty()) continue;
    Group group = {node};
    const Node* reader = SoleReader(*node);
    if (IsDequantize(*node) || ChoosesRange(*node)) {
      for (const Use& use : node->result()->uses()) {
        // A shared range does not tie its dequantizes, and so their layers.
        if (IsDequantize(*node) || IsQuantize(*use.user)) {
          group.push_back(use.user);
        }
      }
    } else if (reader != nullptr && IsDequantize(*reader)) {
      const Node* layer = SoleReader(*reader);
      const bool returned = layer != nullptr && layer == graph.body().output();
      if (!closing.contains(node) || returned) group.push_back(reader);
    }
    if (group.size() > 1) groups.push_back(std::move(group));
  }
}

// The calls that spell a grouped weight or a rounding in blocks, if `last` ends
// one.
Group SpellingThatEndsIn(const Node& last) {
  const std::optional<BlockRounding> rounding = AsBlockRounding(last);
  if (!rounding && !AsGroupedMatrix(last)) return {};
  Group calls = {&last};
  for (size_t i = 0; i < calls.size(); ++i) {
    for (const Value* operand : calls[i]->operands()) {
      const Node* maker = operand->node();
      if ((!rounding || operand != rounding->input) &&
          maker->kind() == NodeKind::kCallFunction &&
          !absl::c_linear_search(calls, maker)) {
        calls.push_back(maker);
      }
    }
  }
  return calls;
}

// Each such spelling joins its readers. Returns, for each of its calls, the
// dequantize that says whether a back end has the encoding.
absl::flat_hash_map<const Node*, const Node*> AddSpelledGroups(
    const Graph& graph, std::vector<Group>& groups) {
  absl::flat_hash_map<const Node*, const Node*> dequantizes;
  for (const Node* last : graph.AllNodes()) {
    Group group = SpellingThatEndsIn(*last);
    const auto dequantize = absl::c_find_if(
        group, [](const Node* node) { return IsDequantize(*node); });
    if (dequantize == group.end()) continue;
    for (const Node* call : group) dequantizes[call] = *dequantize;
    for (const Use& use : last->result()->uses()) group.push_back(use.user);
    groups.push_back(std::move(group));
  }
  return dequantizes;
}

bool MayEnterArchive(const Type& type) {
  return type.is_tensor() || type.kind == Type::Kind::kInt ||
         type.kind == Type::Kind::kUnknown;
}

void AddGroupsOfOtherValues(const Graph& graph, std::vector<Group>& groups) {
  for (const Node* node : graph.body()) {
    if (node->kind() == NodeKind::kGetAttr) continue;
    for (const Value* result : node->results()) {
      if (MayEnterArchive(result->type())) continue;
      for (const Use& use : result->uses()) groups.push_back({node, use.user});
    }
  }
}

bool IsChainOf(const PatternTable& table, const FusedGroup& chain) {
  return chain.nodes.size() > 1 ||
         absl::c_any_of(table.patterns(), [&](const FusionPattern& pattern) {
           return pattern.steps.size() == 1 &&
                  absl::c_any_of(pattern.steps[0].choices,
                                 [&](const Operator& op) {
                                   return op.Matches(*chain.first());
                                 });
         });
}

}  // namespace

absl::Status UnshareDequantizes(Graph& graph) {
  std::vector<Node*> shared = graph.AllNodes();
  std::erase_if(shared, [](const Node* node) {
    return !IsDequantize(*node) || node->results().size() != 1 ||
           node->result()->uses().size() < 2;
  });
  if (shared.empty()) return absl::OkStatus();
  const Effects effects(graph);
  std::erase_if(shared, [&](const Node* node) {
    return effects.IsWritten(*node->result());
  });
  for (Node* node : shared) {
    std::vector<const Node*> readers;
    for (const Use& use : node->result()->uses()) readers.push_back(use.user);
    absl::c_sort(readers,
                 [](const Node* a, const Node* b) { return b->IsBefore(*a); });
    readers.erase(std::ranges::unique(readers).begin(), readers.end());
    readers.pop_back();  // The first keeps the original.
    for (const Node* reader : readers) {
      ABSL_ASSIGN_OR_RETURN(const Node* copy,
                            graph.Insert(node->next(), NodeSpec::From(*node)));
      graph.ReplaceUsesIf(node->result(), copy->result(),
                          [&](const Node& user) { return &user == reader; });
    }
  }
  return absl::OkStatus();
}

PartitionOptions OptionsForBackend(const Graph& graph, Support supports,
                                   const PatternTable* table) {
  PartitionOptions options;
  const bool quantized = absl::c_any_of(
      graph.AllNodes(), [](const Node* node) { return IsDequantize(*node); });
  std::vector<FusedGroup> chains;
  if (table != nullptr || quantized) {
    chains = FindFusedGroups(graph, table ? *table : PatternTable::Default());
  }
  absl::flat_hash_set<const Node*> in_table;
  for (const FusedGroup& chain : chains) {
    if (table == nullptr || !IsChainOf(*table, chain)) continue;
    in_table.insert(chain.nodes.begin(), chain.nodes.end());
    options.groups.emplace_back(chain.nodes.begin(), chain.nodes.end());
  }
  if (quantized) AddQuantizedGroups(graph, chains, options.groups);
  auto dequantizes = AddSpelledGroups(graph, options.groups);
  AddGroupsOfOtherValues(graph, options.groups);

  options.supports = [supports = std::move(supports),
                      in_table = std::move(in_table),
                      dequantizes = std::move(dequantizes),
                      converts = table != nullptr &&
                                 table->HasWeightedRole()](const Node& node) {
    const auto spelled = dequantizes.find(&node);
    const Node& call = spelled == dequantizes.end() ? node : *spelled->second;
    return in_table.contains(&call) || (converts && IsConversion(call)) ||
           (supports && supports(call));
  };
  return options;
}

}  // namespace graft
