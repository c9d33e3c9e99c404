#include "graft/workflows/rewrite.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/abridge.h"
#include "graft/ir/status.h"
#include "graft/matcher/matcher.h"
#include "graft/model/declared_operators.h"
#include "graft/rewriter/normal_form.h"
#include "graft/runtime/interpreter.h"

namespace graft {
namespace {

using Verdict = RewriteOutcome::Verdict;

absl::Status ApplyOnce(absl::Span<const Rule> rules, Graph& graph,
                       const RewriteOptions& options, RewriteReport& total) {
  for (const Rule& rule : rules) {
    ABSL_ASSIGN_OR_RETURN(const ReplaceReport report,
                          ReplacePattern(rule, graph, options));
    if (!report.replaced.empty()) {
      total.fired[rule.name] += static_cast<int>(report.replaced.size());
    }
    absl::c_copy(report.refusals, std::back_inserter(total.refusals));
  }
  return absl::OkStatus();
}

absl::Status ApplyUntilSettled(absl::Span<const Rule> rules, Graph& graph,
                               const RewriteOptions& options,
                               RewriteReport& total) {
  ABSL_ASSIGN_OR_RETURN(const RewriteReport report,
                        ApplyRules(rules, graph, options));
  total.stop = report.stop;
  total.endless = report.endless;
  total.rounds = std::max(total.rounds, report.rounds);
  for (const auto& [rule, times] : report.fired) total.fired[rule] += times;
  absl::c_copy(report.refusals, std::back_inserter(total.refusals));
  return absl::OkStatus();
}

int Edits(const RewriteReport& report) {
  return report.total_fired() + report.prepared;
}

absl::Status CallCopy(const Model& model, const Values& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Model copy, model.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(copy));
  return interpreter.Run(DeepCopy(inputs)).status();
}

void WarnOfNoMatch(absl::Span<const Rule> rules, const Graph& graph,
                   const RewriteJob& job, RewriteOutcome& outcome) {
  for (const Rule& rule : rules) {
    const auto misses =
        ExplainMisses(rule.pattern, graph, {.max_steps = job.limits.max_steps});
    if (misses.ok() && !misses->empty()) {
      outcome.warnings.push_back(absl::StrCat(
          Abridged(rule.name), " has no match: ", misses->front().reason));
    }
  }
}

// Applies `rules` to each method of `model`, and checks nothing.
absl::StatusOr<RewriteOutcome> Rewrite(absl::Span<const Rule> rules,
                                       Model& model, const RewriteJob& job,
                                       RewriteLog& log) {
  std::vector<Rule> ordered(rules.begin(), rules.end());
  absl::c_stable_sort(ordered, [](const Rule& a, const Rule& b) {
    return a.priority > b.priority;
  });
  // Once for all the rules, even if they are applied one by one.
  std::set<decltype(Rule::prepare)> preparations;
  if (job.normalize) preparations.insert(Normalize);
  for (Rule& rule : ordered) {
    if (rule.prepare != nullptr)
      preparations.insert(std::exchange(rule.prepare, nullptr));
  }
  RewriteOptions limits = job.limits;
  limits.restore_on_error = false;
  limits.log = &log;
  const auto apply = job.once ? ApplyOnce : ApplyUntilSettled;

  RewriteOutcome outcome;
  RewriteReport& rewrites = outcome.rewrites;
  for (Method& method : model.methods()) {
    const int earlier = Edits(rewrites);
    for (const auto prepare : preparations) {
      ABSL_ASSIGN_OR_RETURN(const int edits, prepare(method.graph));
      rewrites.prepared += edits;
    }
    ABSL_RETURN_IF_ERROR(apply(ordered, method.graph, limits, rewrites));
    if (rewrites.stop != RewriteReport::Stop::kSettled) {
      outcome.verdict = Verdict::kUnsettled;
      return outcome;
    }
    if (Edits(rewrites) == earlier || !job.verify) continue;
    if (&method.graph == &model.graph()) {
      outcome.unchecked = !job.inputs && !model.sample_inputs();
    } else {
      outcome.warnings.push_back(
          absl::StrCat("the method ", method.name, " is unchecked"));
    }
  }
  if (rewrites.fired.empty() && rewrites.refusals.empty() &&
      !model.methods().empty()) {
    WarnOfNoMatch(ordered, model.graph(), job, outcome);
  }
  return outcome;
}

// Without `verify`, it is enough that `rewritten` runs.
absl::StatusOr<Agreement> Compare(const Model& original, const Model& rewritten,
                                  const Values& inputs, bool verify) {
  if (verify) return CompareModels(original, rewritten, inputs);
  ABSL_RETURN_IF_ERROR(CallCopy(rewritten, inputs));
  return Agreement();
}

void Check(const Model& original, const Model& rewritten, const Values& inputs,
           bool verify, RewriteOutcome& outcome) {
  const absl::StatusOr<Agreement> check =
      Compare(original, rewritten, inputs, verify);
  if (check.ok()) {
    if (verify) outcome.agreement = *check;
    if (!check->ok()) outcome.verdict = Verdict::kDiffers;
    return;
  }
  const absl::Status as_it_was = CallCopy(original, inputs);
  if (!as_it_was.ok() && !verify) return;
  outcome.verdict =
      as_it_was.ok() ? Verdict::kDoesNotRun : Verdict::kUncheckable;
  outcome.failure = as_it_was.ok() ? check.status() : as_it_was;
}

}  // namespace

absl::StatusOr<RewriteOutcome> RewriteAndCheck(absl::Span<const Rule> rules,
                                               Model& model,
                                               const RewriteJob& job) {
  const std::optional<Values>& inputs =
      job.inputs ? job.inputs : model.sample_inputs();
  ProgressOf(job.progress, "rewriting")(0, 2);
  RewriteLog own_log;
  RewriteLog& log = job.limits.log ? *job.limits.log : own_log;
  ABSL_ASSIGN_OR_RETURN(Model result, model.Clone());
  ABSL_ASSIGN_OR_RETURN(RewriteOutcome outcome,
                        Rewrite(rules, result, job, log));
  if (!outcome.ok()) return outcome;
  if (const absl::Status kernels = CheckKernels(result); !kernels.ok()) {
    if (job.inputs && job.verify)
      return InContext("the result cannot be checked", kernels);
    outcome.unchecked = false;
    outcome.warnings.push_back(
        absl::StrCat("the result is unchecked: ", kernels.message()));
  } else if (inputs && (Edits(outcome.rewrites) > 0 || job.inputs)) {
    ProgressOf(job.progress, "checking")(1, 2);
    Check(model, result, *inputs, job.verify, outcome);
  }
  if (job.find_culprit && (outcome.verdict == Verdict::kDiffers ||
                           outcome.verdict == Verdict::kDoesNotRun)) {
    const auto replay = [&](RewriteLog& shorter) -> absl::StatusOr<Agreement> {
      ABSL_ASSIGN_OR_RETURN(Model copy, model.Clone());
      ABSL_RETURN_IF_ERROR(Rewrite(rules, copy, job, shorter).status());
      return Compare(model, copy, *inputs, job.verify);
    };
    outcome.culprit = FindCulprit(
        log,
        outcome.agreement ? absl::StatusOr<Agreement>(*outcome.agreement)
                          : outcome.failure,
        replay, job.progress);
  }
  if (outcome.ok()) model = std::move(result);
  return outcome;
}

}  // namespace graft
