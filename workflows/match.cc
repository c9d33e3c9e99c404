#include "graft/workflows/match.h"

#include <chrono>
#include <utility>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/rewriter/normal_form.h"

namespace graft {
namespace {

absl::StatusOr<MatchReport::OfRule> Seek(const Rule& rule, const Model& model,
                                         const MatchJob& job) {
  MatchReport::OfRule result = {.rule = rule.name};
  const auto start = std::chrono::steady_clock::now();
  for (const Method& method : model.methods()) {
    ABSL_ASSIGN_OR_RETURN(std::vector<Match> matches,
                          FindMatches(rule.pattern, method.graph, job.options));
    for (Match& match : matches)
      result.matches.push_back({method.name, std::move(match)});
  }
  result.milliseconds = std::chrono::duration<double, std::milli>(
                            std::chrono::steady_clock::now() - start)
                            .count();
  if (!result.matches.empty() && !job.explain) return result;
  for (const Method& method : model.methods()) {
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<Miss> misses,
        ExplainMisses(rule.pattern, method.graph, job.options));
    result.misses.insert(result.misses.end(), misses.begin(), misses.end());
  }
  absl::c_stable_sort(result.misses, [](const Miss& a, const Miss& b) {
    return a.matched > b.matched;
  });
  return result;
}

}  // namespace

absl::StatusOr<MatchReport> MatchRules(absl::Span<const Rule> rules,
                                       const Model& model,
                                       const MatchJob& job) {
  ABSL_ASSIGN_OR_RETURN(Model copy, model.Clone());
  MatchReport report = {std::move(copy)};
  if (job.normalize || absl::c_any_of(rules, [](const Rule& rule) {
        return rule.prepare != nullptr;
      })) {
    for (Method& method : report.model.methods())
      ABSL_RETURN_IF_ERROR(Normalize(method.graph).status());
  }
  for (const Rule& rule : rules) {
    ProgressOf(job.progress, "matching")(report.rules.size(), rules.size());
    absl::StatusOr<MatchReport::OfRule> found = Seek(rule, report.model, job);
    if (!found.ok()) {
      return rule.name.empty() ? found.status()
                               : InContext("rule " + rule.name, found.status());
    }
    report.rules.push_back(*std::move(found));
  }
  return report;
}

}  // namespace graft
