#include "graft/quant_patterns/fused_groups.h"

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/builder.h"
#include "graft/ir/status.h"
#include "graft/matcher/matcher.h"
#include "graft/quant_patterns/markers.h"

namespace graft {
namespace {

// No call has an operand beyond this.
constexpr size_t kMostArguments = 256;

// True if one call reads the first result of `node`, and none the others.
bool HasPrivateResult(const Node& node) {
  return !node.results().empty() && node.result()->sole_user() != nullptr &&
         absl::c_all_of(node.results().subspan(1), [](const Value* other) {
           return other->uses().empty();
         });
}

Family FamilyOf(const FusionPattern& fusion, size_t index) {
  const bool is_last = index + 1 == fusion.steps.size();
  return {.name = absl::StrCat("step", index),
          .accepts = [&step = fusion.steps[index], is_last](const Node& node) {
            return absl::c_any_of(
                       step.choices,
                       [&](const Operator& op) { return op.Matches(node); }) &&
                   (is_last ? !IsObserver(node) : HasPrivateResult(node));
          }};
}

// A call of `family` that has `previous` as one of `operands`. A family is
// indifferent to the arguments after those that it spells out.
absl::StatusOr<Value*> AddStep(const Family& family, Value* previous,
                               absl::Span<const size_t> operands,
                               Builder& builder) {
  if (previous == nullptr) return builder.Call(family.name, {});
  Graph& graph = builder.graph();
  std::vector<Argument> ways;
  for (const size_t operand : operands) {
    if (operand >= kMostArguments) continue;
    std::vector<Argument> args;
    while (args.size() < operand) {
      args.emplace_back(graph.AddParameter(graph.body(), "other"));
    }
    args.emplace_back(previous);
    ABSL_ASSIGN_OR_RETURN(ways.emplace_back(),
                          builder.Call(family.name, std::move(args)));
  }
  if (ways.size() == 1) return ways.front().value();
  return builder.Call(kEither, std::move(ways));
}

absl::StatusOr<Pattern> Compile(const FusionPattern& fusion) {
  Graph graph;
  Builder builder(graph.body().output());
  PatternOptions options = {.repeat_inputs = true};
  Value* value = nullptr;
  for (size_t i = 0; i < fusion.steps.size(); ++i) {
    options.families.push_back(FamilyOf(fusion, i));
    ABSL_ASSIGN_OR_RETURN(value, AddStep(options.families.back(), value,
                                         fusion.steps[i].operands, builder));
  }
  graph.SetResults(graph.body(), {value});
  return Pattern::Create(std::move(graph), std::move(options));
}

// The groups of two calls or more, for each of their nodes.
absl::flat_hash_map<const Node*, FusedGroup> FindChains(
    const Graph& graph, const PatternTable& table) {
  std::vector<const FusionPattern*> fusions;
  for (const FusionPattern& fusion : table.patterns()) {
    if (fusion.steps.size() > 1) fusions.push_back(&fusion);
  }
  absl::c_stable_sort(fusions, [](const auto* a, const auto* b) {
    return a->steps.size() > b->steps.size();
  });
  std::vector<Pattern> patterns;
  std::vector<size_t> bases;
  for (const FusionPattern* fusion : fusions) {
    // It fails only for a step that no call could fit.
    if (absl::StatusOr<Pattern> pattern = Compile(*fusion); pattern.ok()) {
      patterns.push_back(*std::move(pattern));
      bases.push_back(fusion->base_index);
    }
  }
  // With no limit and no condition, the search cannot fail.
  const std::vector<Match> matches =
      FindMatches(patterns, graph,
                  {.max_steps = std::numeric_limits<int64_t>::max(),
                   .from_the_end = true})
          .value();
  absl::flat_hash_map<const Node*, FusedGroup> chains;
  for (const Match& match : matches) {
    const FusedGroup group = {
        .nodes = {match.nodes().begin(), match.nodes().end()},
        .base = match.nodes()[bases[match.pattern_index()]]};
    for (const Node* node : group.nodes) chains[node] = group;
  }
  return chains;
}

}  // namespace

std::vector<FusedGroup> FindFusedGroups(const Graph& graph,
                                        const PatternTable& table) {
  auto chains = FindChains(graph, table);
  std::vector<FusedGroup> groups;
  for (Node* node : graph.AllNodes()) {
    if (!OperatorOf(*node) || IsObserver(*node)) continue;
    const auto chain = chains.find(node);
    if (chain != chains.end() && chain->second.last() != node) continue;
    FusedGroup& group = groups.emplace_back(
        chain != chains.end() ? std::move(chain->second)
                              : FusedGroup{.nodes = {node}, .base = node});
    if (node->results().size() == 1) {
      Node* reader = node->result()->sole_user();
      if (reader != nullptr && IsObserver(*reader)) group.observer = reader;
    }
  }
  return groups;
}

}  // namespace graft
