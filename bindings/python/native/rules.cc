// Matching patterns, rewriting them, and testing rules.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/bindings/python/native/bindings.h"
#include "graft/bindings/python/native/outcome.h"
#include "graft/bindings/python/native/unlocked.h"
#include "graft/bindings/python/native/values.h"
#include "graft/ir/status.h"
#include "graft/model/patterns/pattern_file.h"
#include "graft/tools/graft/check/summary.h"
#include "graft/tools/graft/common/culprit.h"
#include "graft/tools/graft/rules/match_summary.h"
#include "graft/workflows/check/check.h"
#include "graft/workflows/match.h"
#include "graft/workflows/picture/pages.h"
#include "graft/workflows/rewrite.h"

namespace graft::python {
namespace {

// Not a bare vector, which would become a list.
struct Rules {
  std::vector<Rule> all;
};

// Without a replacement, the rule can only be sought.
Rules OneRule(const std::string& pattern, const std::string& replacement,
              bool ignore_literals, bool commutative, bool repeat_inputs,
              bool match_output, bool match_placeholder) {
  const PatternOptions options = {.repeat_inputs = repeat_inputs,
                                  .commutative = commutative,
                                  .ignore_literals = ignore_literals,
                                  .match_output = match_output,
                                  .match_placeholder = match_placeholder};
  return {{UnlockedValue([&]() -> absl::StatusOr<Rule> {
    if (!replacement.empty()) return LoadRule(pattern, replacement, options);
    ABSL_ASSIGN_OR_RETURN(Pattern sought, LoadPattern(pattern, options));
    return Rule{.pattern = std::move(sought)};
  })}};
}

py::dict MatchIn(const Model& model, const Rules& rules,
                 const std::string& title, bool normalize, bool explain,
                 bool overlapping, std::optional<int64_t> max_steps,
                 const py::function& progress) {
  const MatchJob job = {
      .options = {.remove_overlapping_matches = !overlapping,
                  .max_steps = max_steps.value_or(kDefaultMaxSteps)},
      .normalize = normalize,
      .explain = explain,
      .progress = ToProgress(progress)};
  return RunJob([&](Outcome& outcome) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const MatchReport report,
                          MatchRules(rules.all, model, job));
    outcome.json["misses"] = nlohmann::ordered_json::array();
    cli::Summarize(report, explain, {outcome.text, outcome.json});
    outcome.html = MatchesToHtml(report, title);
    return absl::OkStatus();
  });
}

absl::Status Report(const RewriteOutcome& result, Outcome& outcome) {
  using enum RewriteOutcome::Verdict;
  if (result.verdict == kUnsettled) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the rules had not settled after ", result.rewrites.rounds, " rounds; ",
        result.rewrites.endless ? "pass" : "pass a higher --max-rounds or",
        " --once if a rule matches its own result"));
  }
  if (result.verdict == kUncheckable) {
    return InContext(
        "the model does not run, so the rewrite cannot be checked; --no-verify "
        "saves it unchecked",
        result.failure);
  }
  if (result.unchecked) outcome.warnings.emplace_back(kUnchecked);
  outcome.AddWarnings(result.warnings);
  outcome.json["replaced"] = result.rewrites.total_fired();
  outcome.AddCounts("rules", result.rewrites.fired);
  outcome.AddRefusals("refusals", result.rewrites.refusals);
  outcome.AddAgreement(result.agreement);
  const std::string culprit =
      cli::ReportCulprit(result.culprit, {outcome.text, outcome.json});
  if (result.verdict == kDiffers) {
    outcome.missed = absl::StrCat(
        "the rewritten model differs: ", result.agreement->mismatch, culprit,
        "; correct the replacement, or pass --no-verify if it is meant to");
  } else if (result.verdict == kDoesNotRun) {
    outcome.missed = absl::StrCat("the rewritten model does not run: ",
                                  result.failure.message(), culprit);
  }
  return absl::OkStatus();
}

py::dict RewriteIn(const Model& original, const Rules& rules,
                   const py::object& inputs, bool verify, bool once,
                   bool normalize, std::vector<std::string> assume,
                   std::optional<int> max_rounds,
                   std::optional<int64_t> max_steps,
                   const py::function& progress) {
  RewriteJob job = {
      .verify = verify,
      .once = once,
      .normalize = normalize,
      .limits = {.max_rounds = max_rounds,
                 .max_steps = max_steps.value_or(kDefaultMaxSteps),
                 .assume = std::move(assume)},
      .progress = ToProgress(progress)};
  if (!inputs.is_none()) job.inputs = ToValues(inputs);
  return RunJob([&](Outcome& outcome) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Model model, original.Clone());
    ABSL_ASSIGN_OR_RETURN(const RewriteOutcome result,
                          RewriteAndCheck(rules.all, model, job));
    if (result.ok()) outcome.models.push_back(std::move(model));
    return Report(result, outcome);
  });
}

py::dict CheckEach(const Rules& rules, const std::vector<size_t>& chosen,
                   uint64_t seed, int trials, bool strict_aliasing,
                   bool with_rewriter, const py::function& progress) {
  const CheckOptions options = {.seed = seed,
                                .trials = trials,
                                .strict_aliasing = strict_aliasing,
                                .with_rewriter = with_rewriter,
                                .progress = ToProgress(progress)};
  return RunJob([&](Outcome& outcome) -> absl::Status {
    for (const size_t index : chosen) {
      ABSL_ASSIGN_OR_RETURN(const CheckReport report,
                            CheckRule(rules.all.at(index), options));
      outcome.json["rules"].push_back(cli::ToJson(report));
      outcome.text += cli::ToText(report);
    }
    return absl::OkStatus();
  });
}

}  // namespace

void BindRules(py::module_& native) {
  using py::arg;
  py::class_<Rules>(native, "Rules", py::module_local())
      .def(py::init<>())
      .def_static("of_pattern", OneRule, arg("pattern"), arg("replacement"),
                  arg("ignore_literals") = false, arg("commutative") = false,
                  arg("repeat_inputs") = false, arg("match_output") = false,
                  arg("match_placeholder") = false)
      .def_static(
          "of_file",
          [](const std::string& path) {
            return Rules{UnlockedValue([&] { return LoadRules(path); })};
          })
      .def("names", [](const Rules& rules) {
        py::list names;
        for (const Rule& rule : rules.all) names.append(ToText(rule.name));
        return names;
      });
  native.def("assumptions", [] {
    return std::vector<std::string>(kAssumptions.begin(), kAssumptions.end());
  });
  native.def("match", MatchIn, arg("model"), arg("rules"), arg("title"),
             arg("normalize"), arg("explain"), arg("overlapping"),
             arg("max_steps"), arg("progress"));
  native.def("rewrite", RewriteIn, arg("model"), arg("rules"), arg("inputs"),
             arg("verify"), arg("once"), arg("normalize"), arg("assume"),
             arg("max_rounds"), arg("max_steps"), arg("progress"));
  native.def("check", CheckEach, arg("rules"), arg("chosen"), arg("seed"),
             arg("trials"), arg("strict_aliasing"), arg("with_rewriter"),
             arg("progress"));
}

}  // namespace graft::python
