#include "graft/freezing/passes/rules.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/exceptions.h"
#include "graft/ops/weighted_layer.h"

namespace graft {

Rules MakeRules(absl::Span<const absl::string_view> patterns,
                const PatternOptions& options, const Rewrite& rewrite) {
  const Replacement replacement = [rewrite](const Match& match,
                                            const Effects& effects,
                                            Builder& builder) {
    return CatchExceptions([&]() -> absl::StatusOr<std::vector<Argument>> {
      ABSL_ASSIGN_OR_RETURN(Value * result, rewrite(match, effects, builder));
      return std::vector<Argument>{result};
    });
  };
  std::vector<Rule> rules;
  for (absl::string_view text : patterns) {
    ABSL_ASSIGN_OR_RETURN(Pattern pattern,
                          Pattern::Parse(text, DispatcherSchemas(), options));
    rules.push_back(
        {.pattern = pattern,
         .replacement = replacement,
         .principal = pattern.Find("layer") != nullptr ? "layer" : ""});
  }
  return rules;
}

Family Convolutions() { return {"conv", ConvolutionOperators()}; }

Family Linears() { return {"linear", LinearOperatorsWithBias()}; }

bool IsOf(const Family& family, const Node& node) {
  return node.kind() == NodeKind::kCallFunction &&
         std::ranges::any_of(family.targets, [&](const std::string& target) {
           return target == node.target() || target == node.op();
         });
}

absl::Status CheckSoleReader(const Match& match, absl::string_view reader) {
  for (const Use& use : match.value("layer")->uses()) {
    if (use.user == match.node(reader)) continue;
    return Refuse(use.user->kind() == NodeKind::kOutput
                      ? "its result is also returned"
                      : absl::StrCat("its result has a second reader, ",
                                     use.user->label()));
  }
  return absl::OkStatus();
}

}  // namespace graft
