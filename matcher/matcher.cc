#include "graft/matcher/matcher.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "graft/ir/abridge.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/matcher/calls.h"
#include "graft/matcher/pattern_plan.h"
#include "graft/matcher/root_index.h"
#include "graft/matcher/search.h"

namespace graft {
namespace {

bool SinksComeBefore(const Match& a, const Match& b) {
  for (const Node* sink : a.pattern().plan().sinks) {
    const auto partner = [&](const Match& match) {
      Node* node = match.NodeOf(*sink);
      return node != nullptr
                 ? node
                 : match.BindingOf(*sink->result(), 0).value()->node();
    };
    if (partner(a) != partner(b)) return partner(a)->IsBefore(*partner(b));
  }
  return false;
}

// Collects the matches, and the misses too if `misses` is given.
absl::StatusOr<std::vector<Match>> Scan(absl::Span<const Pattern> patterns,
                                        const Graph& graph,
                                        const MatchOptions& options,
                                        std::vector<Miss>* misses) {
  std::optional<Effects> effects;
  if (absl::c_any_of(patterns, [](const Pattern& pattern) {
        return !pattern.options().where.empty() ||
               !pattern.options().conditions.empty();
      })) {
    effects.emplace(graph);
  }
  Search search(graph, effects ? &*effects : nullptr, options.max_steps);
  RootIndex roots(patterns);
  std::vector<Match> matches;
  std::vector<Node*> nodes = graph.AllNodes();
  if (options.from_the_end) absl::c_reverse(nodes);
  for (Node* root : nodes) {
    for (const size_t index : roots.PatternsAt(*root)) {
      const Pattern& pattern = patterns[index];
      const bool first_suffices =
          options.remove_overlapping_matches && pattern.plan().finds_in_order;
      const size_t start = matches.size();
      Miss miss;
      ABSL_RETURN_IF_ERROR(search.ForEachMatchAt(
          root, pattern, index,
          [&](Match& match) {
            matches.push_back(std::move(match));
            return !first_suffices;
          },
          misses ? &miss : nullptr));
      if (matches.size() == start) {
        if (miss.node != nullptr && MayStandFor(pattern.plan().root(), *root)) {
          misses->push_back(std::move(miss));
        }
        continue;
      }
      const auto first = matches.begin() + start;
      if (!pattern.plan().finds_in_order) {
        std::stable_sort(first, matches.end(), SinksComeBefore);
      }
      if (options.remove_overlapping_matches) {
        matches.erase(first + 1, matches.end());
        for (const Node* node : matches.back().nodes()) search.Exclude(*node);
        break;
      }
    }
  }
  return matches;
}

// Names the other overloads and the in-place twin, which are easy to overlook.
std::string ExplainAbsence(const PatternStep& root, const Graph& graph) {
  const Node& wanted = *root.node;
  if (root.entries.size() > 1)
    return "the graph never calls " + DescribeOperators(root);
  if (wanted.kind() != NodeKind::kCallFunction) {
    return absl::StrCat("nothing in the graph matches ",
                        DescribeOperator(wanted));
  }
  std::set<absl::string_view> similar;
  for (const Node* node : graph.AllNodes()) {
    if (node->kind() == NodeKind::kCallFunction &&
        FunctionalName(node->op()) == FunctionalName(wanted.op())) {
      similar.insert(node->target());
    }
  }
  return absl::StrCat("the graph never calls ", wanted.target(),
                      similar.empty() ? "" : ", though it calls ",
                      absl::StrJoin(similar, " and "));
}

}  // namespace

absl::StatusOr<std::vector<Match>> FindMatches(const Pattern& pattern,
                                               const Graph& graph,
                                               const MatchOptions& options) {
  return Scan({&pattern, 1}, graph, options, nullptr);
}

absl::StatusOr<std::vector<Match>> FindMatches(
    absl::Span<const Pattern> patterns, const Graph& graph,
    const MatchOptions& options) {
  return Scan(patterns, graph, options, nullptr);
}

absl::StatusOr<std::vector<Miss>> ExplainMisses(const Pattern& pattern,
                                                const Graph& graph,
                                                const MatchOptions& options) {
  std::vector<Miss> misses;
  ABSL_ASSIGN_OR_RETURN(const std::vector<Match> matches,
                        Scan({&pattern, 1}, graph, options, &misses));
  if (matches.empty() && misses.empty()) {
    misses.push_back({.reason = ExplainAbsence(pattern.plan().root(), graph)});
  }
  for (Miss& miss : misses) miss.reason = Abridged(miss.reason);
  // The right operator with a wrong argument is nearer than a wrong operator.
  const auto nearness = [](const Miss& miss) {
    return std::pair(miss.matched, miss.same_operator);
  };
  absl::c_stable_sort(misses, [&](const Miss& a, const Miss& b) {
    return nearness(a) > nearness(b);
  });
  return misses;
}

}  // namespace graft
