// graft check: tests rules on generated inputs.

#include "graft/workflows/check/check.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/tools/graft/check/summary.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/rules/shared.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

class CheckCommand final : public Command {
 public:
  Description Describe() override {
    Description description = {
        .name = "check",
        .summary = "Test rules on generated inputs, with no model",
        .example = "graft check --rules my.rules",
        .options = {
            Reads(Content::kRules,
                  {"--rules", &rules_, "A file of rules", "FILE"}),
            {"--rule", &only_, "Test only this rule of the file", "NAME"},
            Reads(Content::kPattern, {"--pattern", &pattern_,
                                      "A .pt2 of a small module, or graph "
                                      "text, in a file or as it is",
                                      "P"}),
            Reads(Content::kPattern,
                  {"--replacement", &replacement_,
                   "The same for what takes the pattern's place", "R"}),
            {"--trials", &options_.trials,
             "How many sets of inputs to compare on, for each rule", "N"},
            {.names = "--seed",
             .target = &seed_,
             .help = "Another seed gives other inputs",
             .value_name = "N",
             .minimum = 0},
            {"--strict-aliasing", &options_.strict_aliasing,
             "Refute a result that shares memory only in the replacement"},
            {"--with-rewriter", &options_.with_rewriter,
             "Accept failures, writes and sharing that the rewriter refuses or "
             "mends"}}};
    flags_.AddTo(description.options);
    // A pattern is sought in a copy of itself, which takes few steps.
    std::erase_if(description.options, [](const Option& option) {
      return option.names == "--max-steps";
    });
    return description;
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Rule> rules, LoadTheRules());
    options_.seed = seed_;
    output.json["seed"] = seed_;
    std::vector<std::string> refuted;
    std::string untested;
    ProgressBar progress;
    for (const Rule& rule : rules) {
      progress.Update("checking", &rule - rules.data(), rules.size());
      ABSL_ASSIGN_OR_RETURN(const CheckReport report,
                            CheckRule(rule, options_));
      output.json["rules"].push_back(ToJson(report));
      output.text += ToText(report);
      if (report.counterexample) refuted.push_back(rule.name);
      if (!report.untested.empty()) {
        untested = absl::StrCat("rule ", rule.name,
                                " could not be tested: ", report.untested);
      }
    }
    if (!refuted.empty()) {
      return CheckMissed(
          absl::StrCat("refuted: ", absl::StrJoin(refuted, ", ")));
    }
    return untested.empty() ? absl::OkStatus() : CheckMissed(untested);
  }

 private:
  absl::StatusOr<std::vector<Rule>> LoadTheRules() const {
    ABSL_ASSIGN_OR_RETURN(
        std::vector<Rule> rules,
        LoadRulesOfFlags(rules_, pattern_, replacement_, flags_));
    if (only_.empty()) return rules;
    std::erase_if(rules, [&](const Rule& rule) { return rule.name != only_; });
    if (rules.empty()) return UsageError("no rule is named " + only_);
    return rules;
  }

  std::string rules_;
  std::string only_;
  std::string pattern_;
  std::string replacement_;
  int seed_ = 0;
  CheckOptions options_;
  SearchFlags flags_;
};

const bool kRegistered = RegisterCommand(std::make_unique<CheckCommand>());

}  // namespace
}  // namespace graft::cli
