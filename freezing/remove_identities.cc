// Calls that hand back their argument at inference.

#include "graft/freezing/rules.h"

namespace graft {
namespace {

constexpr absl::string_view kPattern =
    "graph(%x) { %y = identity(%x)  return %y }";

}  // namespace

Rules RemoveDropoutRules(const RuleContext& /*context*/) {
  const Family dropouts = {
      "identity",
      {"aten.dropout", "aten.dropout_", "aten.feature_dropout",
       "aten.feature_dropout_", "aten.alpha_dropout", "aten.alpha_dropout_",
       "aten.feature_alpha_dropout", "aten.feature_alpha_dropout_"}};
  return MakeRules(FrozenPass::kRemoveDropout, {kPattern},
                   {.families = {dropouts}},
                   [](const Match& match, const Effects&,
                      Builder&) -> absl::StatusOr<Value*> {
                     const Node& dropout = *match.node("y");
                     if (dropout.arg("train").AsBool() != false &&
                         dropout.arg("p").AsNumber() != 0) {
                       return Refuse("it may be in train mode");
                     }
                     return match.value("x");
                   });
}

Rules RemoveDetachRules(const RuleContext& context) {
  return MakeRules(
      FrozenPass::kRemoveDetach, {kPattern},
      {.families = {{"identity",
                     {"aten.detach.default", "aten.detach_.default"}}}},
      [context](const Match& match, const Effects& effects,
                Builder&) -> absl::StatusOr<Value*> {
        if (context.tests_identity)
          return Refuse("the graph compares tensors by identity");
        // A detached tensor shares the data, but has a shape of its own.
        if (context.reshapes_in_place && effects.IsWritten(*match.value("y"))) {
          return Refuse("one of the two tensors may be reshaped in place");
        }
        return match.value("x");
      });
}

}  // namespace graft
