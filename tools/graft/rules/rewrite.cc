// graft rewrite: replaces the occurrences of a pattern, or applies rules.

#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graft/ir/abridge.h"
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/model_file.h"
#include "graft/model/patterns/pattern_file.h"
#include "graft/rewriter/rewriter.h"
#include "graft/runtime/agreement.h"
#include "graft/runtime/interpreter.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/rules/shared.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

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
  if (report.stop != RewriteReport::Stop::kSettled) {
    const auto busiest = absl::c_max_element(
        report.fired, [](auto& a, auto& b) { return a.second < b.second; });
    return absl::FailedPreconditionError(absl::StrFormat(
        "the rules had not settled after %d rounds, and %s had fired %d times; "
        "%s",
        report.rounds, Abridged(busiest->first), busiest->second,
        report.endless
            ? "the graph keeps growing or returning to an earlier form, so "
              "pass "
              "--once if a rule matches its own result"
            : "pass a higher --max-rounds, or --once if a rule matches its own "
              "result"));
  }
  for (const auto& [rule, times] : report.fired) total.fired[rule] += times;
  absl::c_copy(report.refusals, std::back_inserter(total.refusals));
  return absl::OkStatus();
}

absl::Status CallCopy(const Model& model, const Values& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Model copy, model.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(copy));
  return interpreter.Run(DeepCopy(inputs)).status();
}

absl::Status ReportAgreement(const Agreement& agreement, Output output) {
  output.json["max_abs_error"] = agreement.max_abs_error;
  absl::StrAppendFormat(&output.text, "The largest difference is %.3g.\n",
                        agreement.max_abs_error);
  if (agreement.ok()) return absl::OkStatus();
  return CheckMissed(absl::StrCat(
      "the rewritten model differs, so it is not saved: ", agreement.mismatch,
      "; correct the replacement, or pass --no-verify if it is meant to"));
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
    ABSL_ASSIGN_OR_RETURN(const std::optional<Values> inputs,
                          FindInputs(model));
    std::optional<Model> original;
    if (inputs) {
      ABSL_ASSIGN_OR_RETURN(original, model.Clone());
    }
    const RewriteOptions options = {
        .max_rounds =
            max_rounds_ > 0 ? std::optional(max_rounds_) : std::nullopt,
        .max_steps = flags_.max_steps,
        .restore_on_error = false};
    const auto apply = rules_.empty() || once_ ? ApplyOnce : ApplyUntilSettled;
    RewriteReport report;
    for (Method& method : model.methods()) {
      const int earlier = report.total_fired();
      ABSL_RETURN_IF_ERROR(
          InContext(model_, apply(rules, method.graph, options, report)));
      if (report.total_fired() == earlier || no_verify_) continue;
      if (&method.graph != &model.graph()) {
        Warn(absl::StrCat("the method ", method.name, " is unchecked"));
      } else if (!inputs) {
        Warn("the result is unchecked; pass --inputs to check it");
      }
    }
    Report(report, output);
    if (report.fired.empty() && report.refusals.empty()) {
      WarnOfNoMatch(rules, model);
    }
    if (original && (!report.fired.empty() || verify_ || !inputs_.empty())) {
      ABSL_RETURN_IF_ERROR(Check(*original, model, *inputs, output));
    }
    return SaveModel(model, output_);
  }

 private:
  absl::StatusOr<std::vector<Rule>> LoadTheRules() const {
    const bool has_pair = !pattern_.empty() && !replacement_.empty();
    if (rules_.empty() ? !has_pair
                       : !pattern_.empty() || !replacement_.empty()) {
      return UsageError("give either --pattern and --replacement, or --rules");
    }
    if (has_pair) {
      ABSL_ASSIGN_OR_RETURN(Rule rule,
                            LoadRule(pattern_, replacement_, flags_.pattern));
      return std::vector<Rule>{std::move(rule)};
    }
    if (flags_.changes_pattern()) {
      return UsageError(
          "with --rules, options such as ignore_literals go in each rule");
    }
    ABSL_ASSIGN_OR_RETURN(std::vector<Rule> rules, LoadRules(rules_));
    if (rules.empty())
      return absl::InvalidArgumentError(rules_ + " has no rules");
    absl::c_stable_sort(rules, [](const Rule& a, const Rule& b) {
      return a.priority > b.priority;
    });
    return rules;
  }

  void Report(const RewriteReport& report, Output output) const {
    output.json["replaced"] = report.total_fired();
    output.json["rules"] = report.fired;
    output.json["refusals"] = ToJson(report.refusals);
    if (!rules_.empty()) output.text = CountsTable(report.fired);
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

  void WarnOfNoMatch(absl::Span<const Rule> rules, const Model& model) const {
    if (model.methods().empty()) return;
    for (const Rule& rule : rules) {
      const auto misses = ExplainMisses(rule.pattern, model.graph(),
                                        {.max_steps = flags_.max_steps});
      if (misses.ok() && !misses->empty()) {
        Warn(absl::StrCat(Abridged(rule.name),
                          " has no match: ", misses->front().reason));
      }
    }
  }

  absl::StatusOr<std::optional<Values>> FindInputs(const Model& model) const {
    if (!inputs_.empty()) return ReadInputs(model, inputs_);
    if (model.sample_inputs() || !verify_) return model.sample_inputs();
    return UsageError(model_ + " holds no inputs to verify on; pass --inputs");
  }

  absl::Status Check(const Model& original, const Model& rewritten,
                     const Values& inputs, Output output) const {
    absl::Status failure;
    if (no_verify_) {
      failure = CallCopy(rewritten, inputs);
    } else if (const auto agreement =
                   CompareModels(original, rewritten, inputs);
               agreement.ok()) {
      return ReportAgreement(*agreement, output);
    } else {
      failure = agreement.status();
    }
    if (failure.ok()) return failure;
    const absl::Status as_it_was = CallCopy(original, inputs);
    if (as_it_was.ok()) {
      return CheckMissed(
          absl::StrCat("the rewritten model does not run, so it is not saved: ",
                       failure.message()));
    }
    if (no_verify_) return absl::OkStatus();
    return InContext(
        model_ +
            " does not run, so the rewrite cannot be checked (--no-verify "
            "saves it unchecked)",
        as_it_was);
  }

  std::string model_;
  std::string output_;
  std::string pattern_;
  std::string replacement_;
  std::string rules_;
  std::string inputs_;
  int max_rounds_ = 0;  // Not given.
  bool once_ = false;
  bool explain_ = false;
  bool verify_ = false;
  bool no_verify_ = false;
  SearchFlags flags_;
};

const bool kRegistered = RegisterCommand(std::make_unique<RewriteCommand>());

}  // namespace
}  // namespace graft::cli
