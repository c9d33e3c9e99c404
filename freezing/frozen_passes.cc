#include "graft/freezing/frozen_passes.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "graft/freezing/constant_folding.h"
#include "graft/freezing/fold_chains.h"
#include "graft/freezing/linear_layout.h"
#include "graft/freezing/ranks.h"
#include "graft/freezing/rules.h"
#include "graft/ir/dead_code.h"
#include "graft/ir/verifier.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/model/torchscript/hooks.h"
#include "graft/rewriter/rewriter.h"
#include "graft/runtime/node_call.h"

namespace graft {
namespace {

// A pass is either rules or a function of its own.
struct PassInfo {
  absl::string_view name;
  Rules (*rules)(const RuleContext&);
};

// In the order of FrozenPass.
constexpr PassInfo kPasses[] = {
    {"fold_constants", nullptr},
    {"remove_dropout", RemoveDropoutRules},
    {"remove_detach", RemoveDetachRules},
    {"fold_conv_batch_norm", ConvBatchNormRules},
    {"fold_conv_add_or_sub", ConvAddOrSubRules},
    {"fold_conv_mul_or_div", ConvMulOrDivRules},
    {"fold_linear_batch_norm", LinearBatchNormRules},
    {"concat_linear", nullptr},
    {"transpose_linear", TransposeLinearRules},
    {"fuse_cudnn_conv_relu", CudnnConvReluRules},
};
static_assert(std::size(kPasses) ==
              static_cast<size_t>(FrozenPass::kFuseCudnnConvRelu) + 1);

// Passes that run together until none of them changes anything.
using Stage = std::vector<FrozenPass>;

bool IsConstantAttribute(const Node* node) {
  return node->kind() == NodeKind::kGetAttr &&
         node->attribute().role == Attribute::Role::kConstant;
}

bool TestsIdentity(const Graph& graph) {
  return std::ranges::any_of(graph.AllNodes(), [](const Node* node) {
    if (node->op() == "aten.__is__" || node->op() == "aten.__isnot__") {
      return std::ranges::count_if(node->operands(), [](const Value* operand) {
               return operand->type().may_be_mutable();
             }) == 2;
    }
    return node->op() == "prim.id" || node->op() == "aten.hash";
  });
}

// Puts constants first in their blocks, so that a fold may go anywhere after.
void HoistConstants(Graph& graph) {
  absl::flat_hash_map<const Block*, Node*> first_calls;
  for (Node* node : graph.AllNodes()) {
    if (node->kind() != NodeKind::kPlaceholder &&
        node->kind() != NodeKind::kGetAttr) {
      first_calls.try_emplace(node->parent(), node);
    } else if (IsConstantAttribute(node) &&
               first_calls.contains(node->parent())) {
      graph.Move(node, first_calls[node->parent()]);
    }
  }
}

// What the main method receives for `inputs`. A pre-hook may write state.
absl::StatusOr<Values> AfterPreHooks(const Model& model, Values inputs) {
  if (FindPreHooks(model.graph()) == nullptr) return inputs;
  ABSL_ASSIGN_OR_RETURN(const Model copy, model.Clone());
  const Node& hooks = *FindPreHooks(copy.graph());
  Values operands = DeepCopy(inputs);
  operands.insert(operands.begin(), *AttributeValue(*hooks.operands()[0]));
  ABSL_ASSIGN_OR_RETURN(const NodeCall call,
                        NodeCall::Prepare(hooks, copy.source()));
  ABSL_RETURN_IF_ERROR(call.Run(operands, inputs));
  return inputs;
}

absl::Status StateInputRanks(Model& model, const Values& examples) {
  ABSL_ASSIGN_OR_RETURN(const Graph* graph, model.FindMethod(""));
  ABSL_ASSIGN_OR_RETURN(Values inputs, CheckInputs(model, *graph, examples));
  ABSL_ASSIGN_OR_RETURN(inputs, AfterPreHooks(model, std::move(inputs)));
  const std::vector<Value*> parameters = HookedInputs(*graph);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Type type = parameters[i]->type();
    if (!type.is_tensor() || type.shape) continue;
    type.shape.emplace(inputs[i].toTensor().dim());
    parameters[i]->set_type(std::move(type));
  }
  return absl::OkStatus();
}

// The caller may pass a result back in. If the graph writes its inputs, a
// constant that it returns is therefore none.
void ThawReturnedConstants(Graph& graph) {
  const Effects effects(graph);
  if (std::ranges::none_of(graph.inputs(), [&](const Value* input) {
        return effects.IsWritten(*input);
      })) {
    return;
  }
  for (Node* node : graph.AllNodes()) {
    if (IsConstantAttribute(node) && node->result()->type().is_tensor() &&
        effects.MayAliasOutput(*node->result())) {
      graph.SetAttribute(node,
                         {Attribute::Role::kBuffer, node->attribute().payload});
    }
  }
}

absl::Status ApplyStageRules(const Stage& stage, const RuleContext& context,
                             Graph& graph, FoldReport& report) {
  std::vector<Rule> rules;
  for (FrozenPass pass : stage) {
    const auto make_rules = kPasses[static_cast<size_t>(pass)].rules;
    if (make_rules == nullptr) continue;
    ABSL_ASSIGN_OR_RETURN(std::vector<Rule> more, make_rules(context));
    std::ranges::move(more, std::back_inserter(rules));
  }
  ABSL_ASSIGN_OR_RETURN(
      RewriteReport applied,
      ApplyRules(rules, graph,
                 {.restore_on_error = false, .infer_types = false}));
  for (const auto& [rule, times] : applied.fired) report.fired[rule] += times;
  std::ranges::move(applied.refusals, std::back_inserter(report.refusals));
  return absl::OkStatus();
}

// Every pass removes a call or marks it as a fallback, so this comes to an end.
absl::Status RunStage(const Stage& stage, const Model& model, Rounding rounding,
                      Graph& graph, FoldReport& report) {
  const RuleContext context = {
      .may_guard = model.format() == Format::kTorchScript,
      .reshapes_in_place = ReshapesInPlace(graph),
      .tests_identity = TestsIdentity(graph),
      .rounding = rounding};
  double spare_bytes = SpareBytes(graph);
  const auto has = [&](FrozenPass pass) {
    return std::ranges::count(stage, pass) > 0;
  };
  while (true) {
    FoldReport round;
    bool simplified =
        std::ranges::any_of(graph.AllNodes(), IsConstantAttribute) &&
        InferRanks(graph);
    if (has(FrozenPass::kFoldConstants)) {
      ABSL_RETURN_IF_ERROR(
          FoldConstants(graph, model.source(), context, spare_bytes, round));
    }
    if (has(FrozenPass::kConcatLinear)) {
      ABSL_RETURN_IF_ERROR(ConcatLinears(graph, round));
    }
    // A dead reader would stand in the way of a fold.
    simplified |= EliminateDeadCode(graph) > 0;
    // Rules wait until ranks have settled, so that none guards needlessly.
    if (!simplified && round.fired.empty()) {
      HoistConstants(graph);
      ABSL_RETURN_IF_ERROR(FoldChains(stage, context, graph, round));
      ABSL_RETURN_IF_ERROR(ApplyStageRules(stage, context, graph, round));
    }
    for (const auto& [rule, times] : round.fired) report.fired[rule] += times;
    if (simplified || !round.fired.empty()) continue;
    std::ranges::move(round.refusals, std::back_inserter(report.refusals));
    return Verify(graph);
  }
}

absl::StatusOr<FoldReport> RunStages(absl::Span<const Stage> stages,
                                     Model& model, const FoldOptions& options) {
  return CatchExceptions([&]() -> absl::StatusOr<FoldReport> {
    if (options.example_inputs) {
      ABSL_RETURN_IF_ERROR(StateInputRanks(model, *options.example_inputs));
    }
    FoldReport report;
    for (Method& method : model.methods()) {
      ThawReturnedConstants(method.graph);
      const Rounding rounding =
          options.round_half_weights && &method.graph == &model.graph()
              ? Rounding::kAnyDtype
              : Rounding::kWideDtypesOnly;
      for (const Stage& stage : stages) {
        ABSL_RETURN_IF_ERROR(
            RunStage(stage, model, rounding, method.graph, report));
      }
    }
    return report;
  });
}

}  // namespace

absl::string_view FrozenPassName(FrozenPass pass) {
  return kPasses[static_cast<size_t>(pass)].name;
}

std::optional<FrozenPass> FrozenPassFromName(absl::string_view name) {
  const PassInfo* found = std::ranges::find(kPasses, name, &PassInfo::name);
  if (found == std::end(kPasses)) return std::nullopt;
  return static_cast<FrozenPass>(found - kPasses);
}

absl::StatusOr<FoldReport> RunFrozenPass(FrozenPass pass, Model& model,
                                         const FoldOptions& options) {
  return RunStages({Stage{pass}}, model, options);
}

absl::StatusOr<FoldReport> RunFrozenPasses(Model& model,
                                           const FoldOptions& options) {
  using enum FrozenPass;
  std::vector<Stage> stages = {{kFoldConstants, kRemoveDropout, kRemoveDetach}};
  if (options.optimize_numerics) {
    stages[0].insert(stages[0].end(),
                     {kFoldConvBatchNorm, kFoldConvAddOrSub, kFoldConvMulOrDiv,
                      kFoldLinearBatchNorm});
  }
  // These hide the layers from the folds, so they come last.
  if (options.target == Target::kCuda)
    stages.push_back({kConcatLinear, kFuseCudnnConvRelu});
  for (Stage& stage : stages) {
    for (FrozenPass skipped : options.skip) std::erase(stage, skipped);
  }
  return RunStages(stages, model, options);
}

}  // namespace graft
