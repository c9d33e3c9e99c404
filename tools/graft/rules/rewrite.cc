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
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/model_file.h"
#include "graft/model/patterns/pattern_file.h"
#include "graft/rewriter/rewriter.h"
#include "graft/runtime/agreement.h"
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
        "pass --once if a rule matches its own result, or raise --max-rounds",
        report.rounds, busiest->first, busiest->second));
  }
  for (const auto& [rule, times] : report.fired) total.fired[rule] += times;
  absl::c_copy(report.refusals, std::back_inserter(total.refusals));
  return absl::OkStatus();
}

class RewriteCommand final : public Command {
 public:
  Description Describe() override {
    Description description = {
        .name = "rewrite",
        .summary = "Replace a pattern in a model, or apply a file of rules",
        .example =
            "graft rewrite model.pt2 --pattern relu.pt2 "
            "--replacement gelu.pt2 -o gelu_model.pt2",
        .options = {
            {"MODEL", &model_, "A .pt2 or TorchScript file"},
            {"-o,--output", &output_, "Where to save the result", "OUT", true},
            {"--pattern", &pattern_,
             "A .pt2 of a small module, or graph text, in a file or as it is",
             "P"},
            {"--replacement", &replacement_,
             "The same for what takes the pattern's place", "R"},
            {"--rules", &rules_, "A file of rules, applied until none fires",
             "FILE"},
            {"--once", &once_, "Apply each rule of the file once, in turn"},
            {"--max-rounds", &max_rounds_,
             "Give up on rules that have not settled by then", "N"},
            {"--explain", &explain_, "Say why each match that stays does"},
            {"--verify", &verify_,
             "Save nothing unless the result computes what the model did"},
            {"--inputs", &inputs_,
             "The inputs to verify on, in place of the model's own", "F"}}};
    flags_.AddTo(description.options);
    return description;
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Rule> rules, LoadTheRules());
    ABSL_ASSIGN_OR_RETURN(Model model, LoadModel(model_));
    std::optional<Model> original;
    if (verify_ || !inputs_.empty()) {
      ABSL_ASSIGN_OR_RETURN(original, model.Clone());
    }
    const RewriteOptions options = {.max_rounds = max_rounds_,
                                    .max_steps = flags_.max_steps,
                                    .restore_on_error = false};
    const auto apply = rules_.empty() || once_ ? ApplyOnce : ApplyUntilSettled;
    RewriteReport report;
    for (Method& method : model.methods()) {
      ABSL_RETURN_IF_ERROR(
          InContext(model_, apply(rules, method.graph, options, report)));
    }
    Report(report, output);
    if (report.fired.empty() && report.refusals.empty()) {
      WarnOfNoMatch(rules, model);
    }
    if (original.has_value()) {
      ABSL_RETURN_IF_ERROR(Verify(*original, model, output));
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
      rows.push_back({layer, rule, reason});
    }
    absl::StrAppend(&output.text, FormatTable(rows));
  }

  void WarnOfNoMatch(absl::Span<const Rule> rules, const Model& model) const {
    if (model.methods().empty()) return;
    for (const Rule& rule : rules) {
      const auto misses = ExplainMisses(rule.pattern, model.graph(),
                                        {.max_steps = flags_.max_steps});
      if (misses.ok() && !misses->empty()) {
        Warn(
            absl::StrCat(rule.name, " has no match: ", misses->front().reason));
      }
    }
  }

  absl::Status Verify(const Model& original, const Model& rewritten,
                      Output output) const {
    std::optional<Values> inputs = original.sample_inputs();
    if (!inputs_.empty()) {
      ABSL_ASSIGN_OR_RETURN(inputs, ReadInputs(original, inputs_));
    }
    if (!inputs.has_value()) {
      return UsageError(model_ +
                        " holds no inputs to verify on; pass --inputs");
    }
    ABSL_ASSIGN_OR_RETURN(const Agreement agreement,
                          CompareModels(original, rewritten, *inputs));
    output.json["max_abs_error"] = agreement.max_abs_error;
    absl::StrAppendFormat(&output.text, "The largest difference is %.3g.\n",
                          agreement.max_abs_error);
    if (agreement.ok()) return absl::OkStatus();
    return CheckMissed(
        absl::StrCat("the rewritten model differs (", agreement.mismatch,
                     "), so it is not saved; correct the replacement"));
  }

  std::string model_;
  std::string output_;
  std::string pattern_;
  std::string replacement_;
  std::string rules_;
  std::string inputs_;
  int max_rounds_ = RewriteOptions().max_rounds;
  bool once_ = false;
  bool explain_ = false;
  bool verify_ = false;
  SearchFlags flags_;
};

const bool kRegistered = RegisterCommand(std::make_unique<RewriteCommand>());

}  // namespace
}  // namespace graft::cli
