// graft match: lists the occurrences of a pattern.

#include "graft/workflows/match.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "graft/ir/status.h"
#include "graft/model/model_file.h"
#include "graft/model/patterns/pattern_file.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/common/page_flag.h"
#include "graft/tools/graft/rules/match_summary.h"
#include "graft/tools/graft/rules/shared.h"
#include "graft/workflows/picture/pages.h"

namespace graft::cli {
namespace {

class MatchCommand final : public Command {
 public:
  Description Describe() override {
    Description description = {
        .name = "match",
        .summary = "List the places where a pattern occurs in a model",
        .example = "graft match resnet18.pt2 --pattern conv_bn.pt2 --explain",
        .options = {
            Reads(Content::kModel,
                  {"MODEL", &model_, "A .pt2 or TorchScript file"}),
            Reads(Content::kPattern, {"--pattern", &pattern_,
                                      "A .pt2 of a small module, or graph "
                                      "text, in a file or as it is",
                                      "P"}),
            Reads(Content::kRules,
                  {"--rules", &rules_,
                   "Or a file of rules, to seek the pattern of each", "FILE"}),
            {"--normalize", &normalize_, "Search the model's normal form"},
            {"--explain", &explain_, "Say why each near miss is not a match"},
            {"--overlapping", &overlapping_,
             "Also list matches that share a node with an earlier one"},
            page_.Describe("the matches and the near misses")}};
    flags_.AddTo(description.options);
    return description;
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Rule> rules, LoadPatterns());
    ABSL_ASSIGN_OR_RETURN(const Model model, LoadModel(model_));
    const absl::StatusOr<MatchReport> report =
        MatchRules(rules, model,
                   {.options = {.remove_overlapping_matches = !overlapping_,
                                .max_steps = flags_.max_steps},
                    .normalize = normalize_,
                    .explain = explain_ || !page_.path.empty()});
    ABSL_RETURN_IF_ERROR(InContext(model_, report.status()));
    Summarize(*report, explain_, output);
    return page_.Save([&] { return MatchesToHtml(*report, model_); }, output);
  }

 private:
  // A lone pattern comes as a rule without a name.
  absl::StatusOr<std::vector<Rule>> LoadPatterns() const {
    if (rules_.empty() == pattern_.empty()) {
      return UsageError("give either --pattern or --rules");
    }
    if (!rules_.empty()) return LoadRulesOfFlags(rules_, "", "", flags_);
    ABSL_ASSIGN_OR_RETURN(Pattern pattern,
                          LoadPattern(pattern_, flags_.pattern));
    return std::vector<Rule>{{.pattern = std::move(pattern)}};
  }

  std::string model_;
  std::string pattern_;
  std::string rules_;
  bool normalize_ = false;
  bool explain_ = false;
  bool overlapping_ = false;
  PageFlag page_;
  SearchFlags flags_;
};

const bool kRegistered = RegisterCommand(std::make_unique<MatchCommand>());

}  // namespace
}  // namespace graft::cli
