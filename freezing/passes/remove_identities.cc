// Calls that hand back their argument at inference.

#include <string>

#include "graft/freezing/passes/rules.h"

namespace graft {
namespace {

constexpr absl::string_view kPattern =
    "graph(%x) { %y = identity(%x)  return %y }";

Rules RemoveDropoutRules(const PassContext& /*context*/) {
  Family dropouts = {"identity", {}};
  for (const std::string& op : OperatorsListedAs(Trait::kDropout)) {
    dropouts.targets.insert(dropouts.targets.end(), {op, InPlaceName(op)});
  }
  return MakeRules({kPattern}, {.families = {dropouts}},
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

Rules RemoveDetachRules(const PassContext& context) {
  return MakeRules(
      {kPattern},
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

}  // namespace

constinit const FrozenPass FrozenPass::kRemoveDropout = {
    .name = "remove_dropout", .rules = RemoveDropoutRules};

constinit const FrozenPass FrozenPass::kRemoveDetach = {
    .name = "remove_detach", .rules = RemoveDetachRules};

}  // namespace graft
