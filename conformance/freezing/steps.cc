#include "graft/conformance/freezing/steps.h"

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/conformance/freezing/steps.pb.h"
#include "graft/conformance/trial.h"
#include "graft/freezing/freeze.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"

namespace graft::conformance {
namespace {

std::optional<FrozenPass> missing_pass;

FoldOptions OptionsFor(bool cuda) {
  FoldOptions options = {.target = cuda ? Target::kCuda : Target::kCpu};
  if (missing_pass.has_value()) options.skip = {*missing_pass};
  return options;
}

absl::Status TakeFreeze(Trial& trial, const FreezeStep& step) {
  FreezeOptions options = {
      .preserve = {step.preserve().begin(), step.preserve().end()},
      .fold = step.fold(),
      .folds = OptionsFor(step.cuda())};
  options.folds.optimize_numerics = step.optimize_numerics();
  if (step.example_inputs()) {
    ABSL_ASSIGN_OR_RETURN(options.folds.example_inputs, trial.inputs());
  }
  ABSL_ASSIGN_OR_RETURN(Model * model, trial.model());
  ABSL_ASSIGN_OR_RETURN(trial.State<FoldReport>(), Freeze(*model, options));
  return absl::OkStatus();
}

absl::Status TakeOptimize(Trial& trial, const OptimizeStep& step) {
  FreezeOptions options = {.folds = OptionsFor(/*cuda=*/false)};
  if (step.example_inputs()) {
    ABSL_ASSIGN_OR_RETURN(options.folds.example_inputs, trial.inputs());
  }
  ABSL_ASSIGN_OR_RETURN(Model * model, trial.model());
  ABSL_ASSIGN_OR_RETURN(trial.State<FoldReport>(),
                        OptimizeForInference(*model, options));
  return absl::OkStatus();
}

absl::Status TakeFrozenPass(Trial& trial, const FrozenPassStep& step) {
  const std::optional<FrozenPass> pass = FrozenPassFromName(step.name());
  if (step.has_name() && !pass.has_value()) {
    return absl::InvalidArgumentError("no pass is called " + step.name());
  }
  if (pass.has_value() && pass == missing_pass) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(Model * model, trial.model());
  const FoldOptions options = OptionsFor(step.cuda());
  ABSL_ASSIGN_OR_RETURN(trial.State<FoldReport>(),
                        pass.has_value() ? RunFrozenPass(*pass, *model, options)
                                         : RunFrozenPasses(*model, options));
  return absl::OkStatus();
}

absl::Status CheckRefusal(Trial& trial, const RefusalStep& step) {
  std::string others;
  for (const auto& refusal : trial.State<FoldReport>().refusals) {
    if (refusal.rule == step.rule() &&
        absl::StrContains(refusal.reason, step.reason())) {
      return absl::OkStatus();
    }
    absl::StrAppend(&others, "\n  ", refusal.rule, ": ", refusal.reason);
  }
  return Mismatch(absl::StrCat("no refusal of ", step.rule(), " with \"",
                               step.reason(), "\" among:", others));
}

absl::Status CheckConstant(Trial& trial, const ConstantStep& step) {
  ABSL_ASSIGN_OR_RETURN(const Model* model, trial.model());
  std::vector<Node*> calls = model->graph().AllNodes();
  std::erase_if(calls, [&](Node* node) { return node->op() != step.op(); });
  ABSL_RETURN_IF_ERROR(ExpectEqual(step.op(), size_t{1}, calls.size()));
  for (const std::string& name : step.argument()) {
    const Value* value = calls.front()->arg(name).value();
    const c10::IValue* held = value ? AttributeValue(*value) : nullptr;
    if (held == nullptr || !held->isTensor()) {
      return Mismatch(name + " is not a constant tensor");
    }
    ABSL_RETURN_IF_ERROR(
        ExpectEqual(name, step.dtype(), DTypeName(*TypeOf(*held).dtype)));
  }
  return absl::OkStatus();
}

const bool kRegistered =
    RegisterStep(freeze, Role::kAction, TakeFreeze) &&
    RegisterStep(optimize, Role::kAction, TakeOptimize) &&
    RegisterStep(frozen_pass, Role::kAction, TakeFrozenPass) &&
    RegisterStep(refused, Role::kCheck, CheckRefusal) &&
    RegisterStep(constant, Role::kCheck, CheckConstant);

}  // namespace

absl::Status RunWithout(FrozenPass pass, const Variant& variant) {
  missing_pass = pass;
  absl::Status outcome = Trial::Run(variant);
  missing_pass.reset();
  return outcome;
}

}  // namespace graft::conformance
