#ifndef GRAFT_FREEZING_PASS_H_
#define GRAFT_FREEZING_PASS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/graph.h"
#include "graft/model/source.h"
#include "graft/rewriter/report.h"
#include "graft/rewriter/rewrite_log.h"
#include "graft/rewriter/rule.h"

namespace graft {

struct FoldReport {
  std::map<std::string, int> fired = {};  // Times, by pass.
  // The folds that found their shape, but could not be proved right.
  std::vector<Refusal> refusals = {};
};

// What a pass may know of the graph that it works on.
struct PassContext {
  // An `edit` asks this before each change, so that a failed check can name the
  // layer at fault. One that never asks is blamed as a whole.
  bool Admit(absl::string_view pass, const Node& call) const {
    return log == nullptr || log->Admit(pass, call.label());
  }

  const Source* source = nullptr;  // The model's.
  bool may_guard = false;          // The format can test a shape at run time.
  bool reshapes_in_place = false;  // Some call may give a tensor another shape.
  bool tests_identity =
      false;  // It may ask whether two tensors are one object.
  // False if float16 and bfloat16 weights may change only where that is exact.
  bool may_round_half_weights = true;
  // The bytes that the file may still gain. The first pass to spend any sets
  // it.
  std::optional<double> spare_bytes = {};
  RewriteLog* log = nullptr;  // That of FoldOptions.
};

struct ChainFolding;

// An optimization that constant weights allow: rules, a function that edits the
// graph, or both. Passes run together until none changes anything, so each must
// come to an end. They keep the types of the values that they replace.
//
//   absl::StatusOr<std::vector<Rule>> SquareRules(const PassContext&);
//   constexpr FrozenPass kSquare = {.name = "square", .rules = SquareRules};
//   ABSL_RETURN_IF_ERROR(Freeze(model, {.folds = {.add =
//   {kSquare}}}).status());
struct FrozenPass {
  // When RunFrozenPasses() runs it.
  enum class When : uint8_t {
    kAlways,
    kUnlessExact,  // It changes rounding.
    kForCuda,      // After all the others, from which it would hide the layers.
    kOnRequest,    // Never; see RunFrozenPass().
  };

  // graft's own. docs/freezing.md says what each does.
  static const FrozenPass kRaiseInt8Products;
  static const FrozenPass kFoldConstants;
  static const FrozenPass kRemoveDropout;
  static const FrozenPass kRemoveDetach;
  static const FrozenPass kFoldConvBatchNorm;
  static const FrozenPass kFoldConvAddOrSub;
  static const FrozenPass kFoldConvMulOrDiv;
  static const FrozenPass kFoldLinearBatchNorm;
  static const FrozenPass kConcatLinear;
  static const FrozenPass kTransposeLinear;
  static const FrozenPass kFuseCudnnConvRelu;

  bool operator==(const FrozenPass& other) const { return name == other.name; }

  absl::string_view name;  // In reports: "fold_conv_batch_norm".
  When when = When::kAlways;
  // Each firing of these counts for the pass, whatever the rule is called.
  absl::StatusOr<std::vector<Rule>> (*rules)(const PassContext&) = nullptr;
  // Runs before the rules in each round, and adds what it did to the report.
  absl::Status (*edit)(PassContext&, Graph&, FoldReport&) = nullptr;
  // False if it makes calls that no CPU runs, so that a result can be checked
  // only before it.
  bool runs_on_cpu = true;
  // For graft's own folds into a layer, which take a run of calls at once.
  const ChainFolding* chain = nullptr;
};

}  // namespace graft

#endif  // GRAFT_FREEZING_PASS_H_
