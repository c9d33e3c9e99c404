#include "graft/freezing/frozen_passes.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/freezing/passes/fold_chains.h"
#include "graft/freezing/ranks.h"
#include "graft/ir/dead_code.h"
#include "graft/ir/status.h"
#include "graft/ir/verifier.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/model/torchscript/hooks.h"
#include "graft/rewriter/rewriter.h"
#include "graft/runtime/node_call.h"

namespace graft {
namespace {

// Passes that run together until none of them changes anything.
using Stage = std::vector<FrozenPass>;

constexpr size_t kSpareRounds = 100;

bool IsConstantAttribute(const Node* node) {
  return node->kind() == NodeKind::kGetAttr &&
         node->attribute().role == Attribute::Role::kConstant;
}

bool TestsIdentity(const Graph& graph) {
  return std::ranges::any_of(graph.AllNodes(), [](const Node* node) {
    if (node->Has(Trait::kComparesIdentity)) {
      return std::ranges::count_if(node->operands(), [](const Value* operand) {
               return operand->type().may_be_mutable();
             }) == 2;
    }
    return node->Has(Trait::kRevealsIdentity);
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

absl::Status ApplyStageRules(const Stage& stage, const PassContext& context,
                             Graph& graph, FoldReport& report) {
  std::vector<Rule> rules;
  for (const FrozenPass& pass : stage) {
    if (pass.rules == nullptr) continue;
    ABSL_ASSIGN_OR_RETURN(std::vector<Rule> more, pass.rules(context));
    for (Rule& rule : more) {
      rule.name = pass.name;
      rules.push_back(std::move(rule));
    }
  }
  ABSL_ASSIGN_OR_RETURN(RewriteReport applied,
                        ApplyRules(rules, graph,
                                   {.restore_on_error = false,
                                    .infer_types = false,
                                    .log = context.log}));
  if (applied.endless) {
    return absl::FailedPreconditionError(
        absl::StrCat("the rules of ",
                     absl::StrJoin(applied.fired, ", ",
                                   [](std::string* out, const auto& entry) {
                                     out->append(entry.first);
                                   }),
                     " never settle"));
  }
  for (const auto& [rule, times] : applied.fired) report.fired[rule] += times;
  std::ranges::move(applied.refusals, std::back_inserter(report.refusals));
  return absl::OkStatus();
}

absl::Status RunEdit(const FrozenPass& pass, PassContext& context, Graph& graph,
                     FoldReport& report) {
  RewriteLog* log = context.log;
  if (log == nullptr) return pass.edit(context, graph, report);
  if (log->full()) return absl::OkStatus();
  const size_t entries = log->entries().size();
  const std::map<std::string, int> fired = report.fired;
  ABSL_RETURN_IF_ERROR(pass.edit(context, graph, report));
  if (log->entries().size() == entries && report.fired != fired) {
    log->Admit(pass.name, "");
  }
  return absl::OkStatus();
}

absl::Status RunStage(const Stage& stage, PassContext context, Graph& graph,
                      FoldReport& report) {
  context.reshapes_in_place = ReshapesInPlace(graph);
  context.tests_identity = TestsIdentity(graph);
  // A built-in pass removes a call or marks it as a fallback, but a user's may
  // never end.
  const size_t max_rounds = kSpareRounds + graph.num_nodes();
  for (size_t rounds = 0; rounds < max_rounds; ++rounds) {
    FoldReport round;
    bool simplified =
        std::ranges::any_of(graph.AllNodes(), IsConstantAttribute) &&
        InferRanks(graph);
    for (const FrozenPass& pass : stage) {
      if (pass.edit == nullptr) continue;
      ABSL_RETURN_IF_ERROR(RunEdit(pass, context, graph, round));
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
  return absl::FailedPreconditionError(
      absl::StrCat("the passes had not settled after ", max_rounds, " rounds"));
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
      const PassContext context = {
          .source = model.source(),
          .may_guard = model.format() == Format::kTorchScript,
          .may_round_half_weights =
              options.round_half_weights && &method.graph == &model.graph(),
          .log = options.log};
      for (const Stage& stage : stages) {
        ABSL_RETURN_IF_ERROR(RunStage(stage, context, method.graph, report));
      }
    }
    return report;
  });
}

}  // namespace

std::vector<FrozenPass> BuiltInFrozenPasses() {
  return {FrozenPass::kRaiseInt8Products, FrozenPass::kFoldConstants,
          FrozenPass::kRemoveDropout,     FrozenPass::kRemoveDetach,
          FrozenPass::kFoldConvBatchNorm, FrozenPass::kFoldConvAddOrSub,
          FrozenPass::kFoldConvMulOrDiv,  FrozenPass::kFoldLinearBatchNorm,
          FrozenPass::kConcatLinear,      FrozenPass::kTransposeLinear,
          FrozenPass::kFuseCudnnConvRelu};
}

std::optional<FrozenPass> FrozenPassFromName(absl::string_view name) {
  const std::vector<FrozenPass> passes = BuiltInFrozenPasses();
  const auto found = std::ranges::find(passes, name, &FrozenPass::name);
  return found == passes.end() ? std::nullopt : std::optional(*found);
}

absl::StatusOr<FoldReport> RunFrozenPass(const FrozenPass& pass, Model& model,
                                         const FoldOptions& options) {
  return RunStages({Stage{pass}}, model, options);
}

std::vector<FrozenPass> SelectFrozenPasses(const FoldOptions& options) {
  using enum FrozenPass::When;
  std::vector<FrozenPass> passes = BuiltInFrozenPasses();
  passes.insert(passes.end(), options.add.begin(), options.add.end());
  std::erase_if(passes, [&](const FrozenPass& pass) {
    return pass.when == kOnRequest ||
           (pass.when == kUnlessExact && !options.optimize_numerics) ||
           (pass.when == kForCuda && options.target != Target::kCuda) ||
           std::ranges::count(options.skip, pass) > 0;
  });
  std::ranges::stable_partition(
      passes, [](const FrozenPass& pass) { return pass.when != kForCuda; });
  return passes;
}

absl::StatusOr<FoldReport> RunFrozenPasses(Model& model,
                                           const FoldOptions& options) {
  std::vector<Stage> stages(1);
  for (const FrozenPass& pass : SelectFrozenPasses(options)) {
    const bool is_late = pass.when == FrozenPass::When::kForCuda;
    stages.resize(is_late ? 2 : 1);
    stages.back().push_back(pass);
  }
  return RunStages(stages, model, options);
}

}  // namespace graft
