#include "graft/tools/graft/rules/shared.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/abridge.h"
#include "graft/ir/status.h"
#include "graft/model/patterns/pattern_file.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {

void SearchFlags::AddTo(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--ignore-literals", &pattern.ignore_literals,
        "Let any literal match any other"},
       {"--commutative", &pattern.commutative,
        "Also try the operands of add, mul and the like the other way round"},
       {"--repeat-inputs", &pattern.repeat_inputs,
        "Let two inputs of the pattern stand for one value"},
       {"--match-output", &pattern.match_output,
        "Require the pattern's outputs to be the model's"},
       {"--match-placeholder", &pattern.match_placeholder,
        "Require the pattern's inputs to be the model's"},
       {"--max-steps", &max_steps, "Give up after this many guesses", "N"}});
}

bool SearchFlags::changes_pattern() const {
  return pattern.ignore_literals || pattern.commutative ||
         pattern.repeat_inputs || pattern.match_output ||
         pattern.match_placeholder;
}

absl::StatusOr<std::vector<Rule>> LoadRulesOfFlags(
    const std::string& rules, const std::string& pattern,
    const std::string& replacement, const SearchFlags& flags) {
  const bool has_pair = !pattern.empty() && !replacement.empty();
  if (rules.empty() ? !has_pair : !pattern.empty() || !replacement.empty()) {
    return UsageError("give either --pattern and --replacement, or --rules");
  }
  if (has_pair) {
    ABSL_ASSIGN_OR_RETURN(Rule rule,
                          LoadRule(pattern, replacement, flags.pattern));
    return std::vector<Rule>{std::move(rule)};
  }
  if (flags.changes_pattern()) {
    return UsageError(
        "with --rules, options such as ignore_literals go in each rule");
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<Rule> loaded, LoadRules(rules));
  if (loaded.empty())
    return absl::InvalidArgumentError(rules + " has no rules");
  return loaded;
}

std::string Counted(size_t count, absl::string_view one,
                    absl::string_view many) {
  return absl::StrCat(count, " ", count == 1 ? one : many);
}

std::string CountsTable(const std::map<std::string, int>& counts) {
  if (counts.empty()) return "";
  std::vector<std::vector<std::string>> rows = {{"rule", "times"}};
  for (const auto& [rule, times] : counts) {
    rows.push_back({Abridged(rule), absl::StrCat(times)});
  }
  return FormatTable(rows);
}

nlohmann::ordered_json ToJson(absl::Span<const Refusal> refusals) {
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const auto& [rule, layer, reason] : refusals) {
    list.push_back({{"rule", rule}, {"layer", layer}, {"reason", reason}});
  }
  return list;
}

}  // namespace graft::cli
