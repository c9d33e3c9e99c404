// The rules behind the frozen passes. Each carries the name of its pass.

#ifndef GRAFT_FREEZING_RULES_H_
#define GRAFT_FREEZING_RULES_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/freezing/frozen_passes.h"
#include "graft/freezing/weighted_layer.h"
#include "graft/ir/status.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/rewriter/rule.h"

namespace graft {

// What a rule may know of the graph that it is for.
struct RuleContext {
  bool may_guard = false;  // The format can test a shape at run time.
  bool reshapes_in_place = false;
  bool tests_identity =
      false;  // It may ask whether two tensors are one object.
  Rounding rounding = Rounding::kAnyDtype;
};

using Rules = absl::StatusOr<std::vector<Rule>>;

Rules RemoveDropoutRules(const RuleContext& context);
Rules RemoveDetachRules(const RuleContext& context);
Rules ConvBatchNormRules(const RuleContext& context);
Rules LinearBatchNormRules(const RuleContext& context);
Rules ConvAddOrSubRules(const RuleContext& context);
Rules ConvMulOrDivRules(const RuleContext& context);
Rules TransposeLinearRules(const RuleContext& context);
Rules CudnnConvReluRules(const RuleContext& context);

// Builds the one output of a pattern.
using Rewrite = std::function<absl::StatusOr<Value*>(const Match&,
                                                     const Effects&, Builder&)>;

// One rule for each of `patterns`. A capture called "layer" names the result.
Rules MakeRules(FrozenPass pass, absl::Span<const absl::string_view> patterns,
                const PatternOptions& options, const Rewrite& rewrite);

// The family "conv": every convolution with a weight and a bias.
Family Convolutions();
Family Linears();

bool IsOf(const Family& family, const Node& node);

// Refuses unless the capture "layer" is read by `reader` alone. Patterns share
// that capture so that this, and not a silent miss, is what a user sees.
absl::Status CheckSoleReader(const Match& match, absl::string_view reader);

}  // namespace graft

#endif  // GRAFT_FREEZING_RULES_H_
