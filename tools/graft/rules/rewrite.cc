// graft rewrite: replaces the occurrences of a pattern, or applies rules.

#include "graft/workflows/rewrite.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "graft/ir/abridge.h"
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/model_file.h"
#include "graft/rewriter/rewriter.h"
#include "graft/runtime/agreement.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/common/culprit.h"
#include "graft/tools/graft/rules/shared.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

absl::Status Unsettled(const RewriteReport& report) {
  const auto busiest = absl::c_max_element(
      report.fired, [](auto& a, auto& b) { return a.second < b.second; });
  return absl::FailedPreconditionError(absl::StrFormat(
      "the rules had not settled after %d rounds, and %s had fired %d times; "
      "%s",
      report.rounds, Abridged(busiest->first), busiest->second,
      report.endless ? "the graph keeps growing or returning to an earlier "
                       "form, so pass --once if a rule matches its own result"
                     : "pass a higher --max-rounds, or --once if a rule "
                       "matches its own result"));
}

class RewriteCommand final : public Command {
 public:
  Description Describe() override {
    Description description = {
        .name = "rewrite",
        .summary = "Replace a pattern in a model, or apply a file of rules",
        .example =
            "graft rewrite model.pt2 --pattern relu.pt2 "
            "--replacement gelu.pt2 -o gelu_model.pt2 --no-verify",
        .options = {
            Reads(Content::kModel,
                  {"MODEL", &model_, "A .pt2 or TorchScript file"}),
            Writes(Content::kModel, {"-o,--output", &output_,
                                     "Where to save the result", "OUT", true}),
            Reads(Content::kPattern, {"--pattern", &pattern_,
                                      "A .pt2 of a small module, or graph "
                                      "text, in a file or as it is",
                                      "P"}),
            Reads(Content::kPattern,
                  {"--replacement", &replacement_,
                   "The same for what takes the pattern's place", "R"}),
            Reads(Content::kRules,
                  {"--rules", &rules_,
                   "A file of rules, applied until none fires", "FILE"}),
            {"--assume", &assume_,
             "Turn on the rules that assume no more than these, or \"all\"",
             "NAME,..."},
            {"--normalize", &normalize_,
             "Bring the model into the normal form first; rules are then "
             "optional"},
            {"--once", &once_, "Apply each rule of the file once, in turn"},
            {"--max-rounds", &max_rounds_,
             "Give up on rules that have not settled by then", "N"},
            {"--explain", &explain_, "Say why each match that stays does"},
            {"--no-verify", &no_verify_,
             "Save a result that computes other values, as long as it runs"},
            {"--verify", &verify_,
             "Fail if there are no inputs to compare the two models on"},
            Reads(Content::kInputs,
                  {"--inputs", &inputs_,
                   "The inputs to compare on, in place of the model's own",
                   "F"})}};
    flags_.AddTo(description.options);
    return description;
  }

  absl::Status Run(Output output) override {
    if (verify_ && no_verify_)
      return UsageError("give either --verify or --no-verify");
    ABSL_ASSIGN_OR_RETURN(const std::vector<Rule> rules, LoadTheRules());
    ABSL_ASSIGN_OR_RETURN(Model model, LoadModel(model_));
    ProgressBar bar;
    RewriteJob job = {
        .verify = !no_verify_,
        .once = rules_.empty() || once_,
        .normalize = normalize_,
        .limits = {.max_rounds = max_rounds_ > 0 ? std::optional(max_rounds_)
                                                 : std::nullopt,
                   .max_steps = flags_.max_steps},
        .progress = bar.AsProgress()};
    ABSL_ASSIGN_OR_RETURN(job.limits.assume, Assumptions());
    ABSL_ASSIGN_OR_RETURN(job.inputs, NamedInputs(model));
    const absl::StatusOr<RewriteOutcome> outcome =
        RewriteAndCheck(rules, model, job);
    bar.Wipe();
    ABSL_RETURN_IF_ERROR(InContext(model_, outcome.status()));
    if (outcome->verdict == RewriteOutcome::Verdict::kUnsettled) {
      return InContext(model_, Unsettled(outcome->rewrites));
    }
    if (outcome->unchecked)
      Warn("the result is unchecked; pass --inputs to check it");
    for (const std::string& warning : outcome->warnings) Warn(warning);
    Report(outcome->rewrites, output);
    ABSL_RETURN_IF_ERROR(ReportCheck(*outcome, output));
    return SaveModel(model, output_);
  }

 private:
  absl::StatusOr<std::vector<Rule>> LoadTheRules() const {
    if (normalize_ && rules_.empty() && pattern_.empty() &&
        replacement_.empty()) {
      return std::vector<Rule>();
    }
    return LoadRulesOfFlags(rules_, pattern_, replacement_, flags_);
  }

  absl::StatusOr<std::vector<std::string>> Assumptions() const {
    std::vector<std::string> names =
        absl::StrSplit(assume_, ',', absl::SkipEmpty());
    for (const std::string& name : names) {
      if (name == "all" || absl::c_linear_search(kAssumptions, name)) continue;
      return UsageError(absl::StrCat("--assume takes all, or some of ",
                                     absl::StrJoin(kAssumptions, ",")));
    }
    return names;
  }

  void Report(const RewriteReport& report, Output output) const {
    output.json["replaced"] = report.total_fired();
    output.json["rules"] = report.fired;
    output.json["refusals"] = ToJson(report.refusals);
    if (!rules_.empty()) output.text = CountsTable(report.fired);
    if (report.prepared > 0) {
      output.json["normalized"] = report.prepared;
      absl::StrAppend(&output.text, "Made ",
                      Counted(report.prepared, "edit", "edits"),
                      " for the normal form.\n");
    }
    absl::StrAppend(&output.text, "Replaced ",
                    Counted(report.total_fired(), "match", "matches"), ".\n");
    if (report.refusals.empty()) return;
    absl::StrAppend(&output.text, "Left ",
                    Counted(report.refusals.size(), "match", "matches"),
                    " alone", explain_ ? ":\n" : "; --explain says why.\n");
    if (!explain_) return;
    std::vector<std::vector<std::string>> rows = {{"layer", "rule", "why"}};
    for (const auto& [rule, layer, reason] : report.refusals) {
      rows.push_back({layer, Abridged(rule), reason});
    }
    absl::StrAppend(&output.text, FormatTable(rows));
  }

  // The inputs that a flag asks to compare on, even if no rule fires.
  absl::StatusOr<std::optional<Values>> NamedInputs(const Model& model) const {
    if (!inputs_.empty()) return ReadInputs(model, inputs_);
    if (!verify_) return std::nullopt;
    if (model.sample_inputs()) return model.sample_inputs();
    return UsageError(model_ + " holds no inputs to verify on; pass --inputs");
  }

  absl::Status ReportCheck(const RewriteOutcome& outcome, Output output) const {
    using enum RewriteOutcome::Verdict;
    if (const std::optional<Agreement>& agreement = outcome.agreement) {
      output.json["max_abs_error"] = agreement->max_abs_error;
      absl::StrAppendFormat(&output.text, "The largest difference is %.3g.\n",
                            agreement->max_abs_error);
    }
    const std::string culprit = ReportCulprit(outcome.culprit, output);
    if (outcome.verdict == kDiffers) {
      return CheckMissed(absl::StrCat(
          "the rewritten model differs, so it is not saved: ",
          outcome.agreement->mismatch, culprit,
          "; correct the replacement, or pass --no-verify if it is meant to"));
    }
    if (outcome.verdict == kDoesNotRun) {
      return CheckMissed(
          absl::StrCat("the rewritten model does not run, so it is not saved: ",
                       outcome.failure.message(), culprit));
    }
    return InContext(model_ +
                         " does not run, so the rewrite cannot be checked "
                         "(--no-verify saves it unchecked)",
                     outcome.failure);
  }

  std::string model_;
  std::string output_;
  std::string pattern_;
  std::string replacement_;
  std::string rules_;
  std::string inputs_;
  std::string assume_;
  int max_rounds_ = 0;  // Not given.
  bool normalize_ = false;
  bool once_ = false;
  bool explain_ = false;
  bool verify_ = false;
  bool no_verify_ = false;
  SearchFlags flags_;
};

const bool kRegistered = RegisterCommand(std::make_unique<RewriteCommand>());

}  // namespace
}  // namespace graft::cli
