// The queries on a table. table_loader.cc builds one.

#include "graft/quant_patterns/pattern_table.h"

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/ops/weighted_layer.h"
#include "graft/quant_patterns/markers.h"

namespace graft {
namespace {

// Every way to choose one operator, and one operand, at each step.
std::vector<ReversedFusion> MultiplyOut(const FusionPattern& pattern) {
  std::vector<ReversedFusion> fusions = {{.base_index = pattern.base_index}};
  for (const FusionPattern::Step& step : pattern.steps) {
    std::vector<ReversedFusion> longer;
    for (const ReversedFusion& start : fusions) {
      for (const Operator& op : step.choices) {
        for (const size_t operand : step.operands) {
          auto& links = longer.emplace_back(start).links;
          links.insert(links.begin(), {op, operand});
        }
      }
    }
    fusions = std::move(longer);
  }
  return fusions;
}

}  // namespace

std::vector<ReversedFusion> PatternTable::ReversedFusions() const {
  std::vector<ReversedFusion> fusions;
  for (const FusionPattern& pattern : patterns().first(num_fx_patterns_)) {
    for (const ReversedFusion& fusion : MultiplyOut(pattern)) {
      if (fusion.links.size() > 1) fusions.push_back(fusion);
      for (const absl::string_view end : {kObserverClass, kFakeQuantizeClass}) {
        auto& links = fusions.emplace_back(fusion).links;
        links.insert(links.begin(), {Operator::Module(end)});
      }
    }
  }
  return fusions;
}

absl::Span<const std::vector<Operator>> PatternTable::related_sets() const {
  return absl::MakeConstSpan(related_).first(num_fx_related_);
}

bool PatternTable::AreRelated(const Operator& a, const Operator& b) const {
  const auto sets = sets_by_operator_.find(a);
  return sets != sets_by_operator_.end() &&
         absl::c_any_of(sets->second, [&](size_t set) {
           return absl::c_linear_search(related_[set], b);
         });
}

bool PatternTable::AreRelated(const Node& a, const Node& b) const {
  const std::optional<Operator> first = OperatorOf(a);
  const std::optional<Operator> second = OperatorOf(b);
  return first && second && (first == second || AreRelated(*first, *second));
}

// The kinds with a weight come first, in the same order.
static_assert(static_cast<int>(Role::Kind::kRecurrent) ==
              static_cast<int>(WeightedLayer::Kind::kRecurrent));

std::optional<Role> PatternTable::RoleOf(const Node& node) const {
  const std::optional<Operator> op = OperatorOf(node);
  const auto found = op ? roles_.find(*op) : roles_.end();
  if (found == roles_.end()) return std::nullopt;
  Role role = found->second;
  if (!role.weight) return role;
  const std::optional<WeightedLayer> layer = WeightedLayer::Of(
      node, {static_cast<WeightedLayer::Kind>(role.kind), role.input,
             *role.weight, role.bias, role.state_weight});
  if (!layer) return std::nullopt;
  role.kind = static_cast<Role::Kind>(layer->layout.kind);
  role.weight = layer->layout.weight;
  return role;
}

bool PatternTable::HasWeightedRole() const {
  return absl::c_any_of(roles_, [](const auto& entry) {
    return entry.second.weight.has_value();
  });
}

std::vector<std::string> PatternTable::AtenFunctions() const {
  std::set<std::string> names;
  for (const auto& [op, role] : roles_) names.insert(op.name);
  for (const FusionPattern& pattern : patterns().subspan(num_fx_patterns_)) {
    for (const FusionPattern::Step& step : pattern.steps) {
      for (const Operator& op : step.choices) {
        if (op.kind == Operator::Kind::kFunction) names.insert(op.name);
      }
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace graft
