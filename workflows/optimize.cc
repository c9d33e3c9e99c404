#include "graft/workflows/optimize.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "graft/ir/status.h"
#include "graft/model/declared_operators.h"
#include "graft/model/torchscript/script_module.h"
#include "graft/runtime/interpreter.h"
#include "graft/workflows/eval_mode.h"

namespace graft {
namespace {

// Takes out of `options` the passes whose results no CPU can run, and returns
// them.
std::vector<FrozenPass> TakeUncheckablePasses(FreezeOptions& options) {
  if (!options.fold) return {};
  std::vector<FrozenPass> passes = SelectFrozenPasses(options.folds);
  std::erase_if(passes,
                [](const FrozenPass& pass) { return pass.runs_on_cpu; });
  options.folds.skip.insert(options.folds.skip.end(), passes.begin(),
                            passes.end());
  return passes;
}

absl::Status RunUnchecked(const FrozenPass& pass, Model& model,
                          OptimizeReport& report) {
  ABSL_ASSIGN_OR_RETURN(FoldReport late, RunFrozenPass(pass, model));
  if (!late.fired.empty()) {
    report.warnings.push_back(absl::StrCat("the calls that ", pass.name,
                                           " makes cannot be checked here"));
  }
  report.folds.fired.merge(late.fired);
  std::ranges::move(late.refusals, std::back_inserter(report.folds.refusals));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<OptimizeReport> OptimizeAndCheck(
    Model& model, const OptimizeOptions& options) {
  const auto begin = [&](absl::string_view stage, size_t done) {
    ProgressOf(options.progress, stage)(done, 2);
  };
  FreezeOptions freeze = options.freeze;
  std::optional<Values>& inputs = freeze.folds.example_inputs;
  if (!inputs) inputs = model.sample_inputs();
  const absl::Status kernels = CheckKernels(model);
  if (!kernels.ok()) inputs.reset();
  freeze.folds.round_half_weights &= inputs.has_value();
  const std::vector<FrozenPass> uncheckable = TakeUncheckablePasses(freeze);

  OptimizeReport report;
  ABSL_ASSIGN_OR_RETURN(
      const Model original,
      options.to_eval_mode ? InEvalMode(model, report.switched, report.warnings)
                           : model.Clone());
  // Nothing is known of an unknown operator, so it would silently stop the
  // folds.
  if (!kernels.ok()) {
    report.warnings.push_back(
        absl::StrCat("the result is unchecked: ", kernels.message()));
  } else if (original.format() == Format::kExported) {
    ABSL_RETURN_IF_ERROR(Interpreter::Create(original).status());
  }
  begin("folding", 0);
  const auto fold = [&](Model& copy, RewriteLog& log) {
    freeze.folds.log = &log;
    return options.to_eval_mode ? OptimizeForInference(copy, freeze)
                                : Freeze(copy, freeze);
  };
  const auto replay = [&](RewriteLog& shorter) -> absl::StatusOr<Agreement> {
    ABSL_ASSIGN_OR_RETURN(Model copy, original.Clone());
    ABSL_RETURN_IF_ERROR(fold(copy, shorter).status());
    return CompareModels(original, copy, *inputs);
  };
  RewriteLog own_log;
  RewriteLog& log = freeze.folds.log ? *freeze.folds.log : own_log;
  ABSL_ASSIGN_OR_RETURN(Model result, original.Clone());
  ABSL_ASSIGN_OR_RETURN(report.folds, fold(result, log));
  if (options.verify && inputs) {
    begin("checking", 1);
    const absl::StatusOr<Agreement> check =
        CompareModels(original, result, *inputs);
    const bool folds_fail =
        check.ok() ? !check->ok()
                   : CompareModels(original, original, *inputs).ok();
    if (folds_fail && options.find_culprit) {
      report.culprit = FindCulprit(log, check, replay, options.progress);
    }
    if (report.culprit && !check.ok()) {
      return InContext(absl::StrCat("the result does not run, because of ",
                                    report.culprit->ToString()),
                       check.status());
    }
    ABSL_ASSIGN_OR_RETURN(report.agreement, check);
  }
  for (const FrozenPass& pass : uncheckable) {
    ABSL_RETURN_IF_ERROR(RunUnchecked(pass, result, report));
  }
  report.dropped = OfferedMembers(original);
  for (const std::string& kept : OfferedMembers(result))
    std::erase(report.dropped, kept);
  if (report.ok()) model = std::move(result);
  return report;
}

}  // namespace graft
