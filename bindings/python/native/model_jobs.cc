// Optimizing a model, switching its mode, and training it with quantization.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/bindings/python/native/bindings.h"
#include "graft/bindings/python/native/outcome.h"
#include "graft/bindings/python/native/unlocked.h"
#include "graft/bindings/python/native/values.h"
#include "graft/freezing/mode/model_mode.h"
#include "graft/ir/status.h"
#include "graft/tools/graft/common/culprit.h"
#include "graft/workflows/optimize.h"
#include "graft/workflows/qat/qat.h"

namespace graft::python {
namespace {

using Names = std::vector<std::string>;

void Report(const OptimizeReport& report, Outcome& outcome) {
  outcome.AddSwitch(report.switched);
  outcome.AddWarnings(report.warnings);
  outcome.AddCounts("rules", report.folds.fired);
  outcome.AddRefusals("declined", report.folds.refusals);
  outcome.json["dropped"] = report.dropped;
  outcome.AddAgreement(report.agreement);
  if (report.ok()) return;
  outcome.missed = absl::StrCat(
      "the result differs, because ", report.agreement->mismatch,
      cli::ReportCulprit(report.culprit, {outcome.text, outcome.json}),
      "; --exact leaves out the folds that change rounding");
}

py::dict Optimize(const Model& original, const py::object& inputs,
                  const py::function& progress, bool to_eval_mode, bool fold,
                  bool verify, bool exact, Names preserve, Names drop,
                  const Names& skip, bool cuda) {
  OptimizeOptions options = {
      .freeze = {.preserve = std::move(preserve),
                 .fold = fold,
                 .folds = {.optimize_numerics = !exact,
                           .target = cuda ? Target::kCuda : Target::kCpu},
                 .drop = std::move(drop)},
      .to_eval_mode = to_eval_mode,
      .verify = verify,
      .progress = ToProgress(progress)};
  FoldOptions& folds = options.freeze.folds;
  for (const std::string& name : skip) {
    folds.skip.push_back(FrozenPassFromName(name).value());
  }
  if (!inputs.is_none()) folds.example_inputs = ToValues(inputs);
  return RunJob([&](Outcome& outcome) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Model model, original.Clone());
    ABSL_ASSIGN_OR_RETURN(const OptimizeReport report,
                          OptimizeAndCheck(model, options));
    if (verify && !folds.example_inputs && !original.sample_inputs()) {
      outcome.warnings.emplace_back(kUnchecked);
    }
    Report(report, outcome);
    if (report.ok()) outcome.models.push_back(std::move(model));
    return absl::OkStatus();
  });
}

py::dict SwitchMode(const Model& original, bool train, const Names& keep) {
  return RunJob([&](Outcome& outcome) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Model model, original.Clone());
    ABSL_ASSIGN_OR_RETURN(
        const ModeReport report,
        SetMode(train ? Mode::kTrain : Mode::kEval, model, {.keep = keep}));
    for (const Refusal& warning : report.warnings) {
      outcome.warnings.push_back(
          absl::StrCat(warning.layer, ": ", warning.reason));
    }
    if (!report.assumed.empty()) {
      outcome.warnings.push_back(absl::StrCat(
          "switched ", absl::StrJoin(report.assumed, ", "),
          ", whose code may fix the mode; if it does, use --keep"));
    }
    outcome.AddCounts("switched", report.switched);
    outcome.json["assumed"] = report.assumed;
    outcome.models.push_back(std::move(model));
    return absl::OkStatus();
  });
}

void Report(QatModel result, Outcome& outcome) {
  outcome.AddWarnings(result.warnings);
  Names kept;
  for (const auto& [name, reason] : result.kept_float) {
    kept.push_back(name);
    absl::StrAppend(&outcome.text, name, " is in float: ", reason, "\n");
  }
  absl::StrAppend(&outcome.text, "Layers: ", result.quantized.size(),
                  " quantized, ", kept.size(), " in float\n");
  outcome.json["quantized"] = result.quantized;
  outcome.json["kept_float"] = kept;
  outcome.json["output_sqnr_db"] = nullptr;
  outcome.models.push_back(std::move(result.model));
}

py::dict Prepare(const Model& model, const PatternTable& table, int bits,
                 const Names& keep_float) {
  return RunJob([&](Outcome& outcome) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(QatModel prepared,
                          PrepareForTraining(model, {.weight_bits = bits,
                                                     .keep_float = keep_float,
                                                     .patterns = &table}));
    Report(std::move(prepared), outcome);
    return absl::OkStatus();
  });
}

py::dict ConvertPrepared(const Model& model, const PatternTable& table,
                         std::optional<Dataset> validation,
                         const py::function& progress) {
  const QatConvertJob job = {.validation = std::move(validation),
                             .patterns = &table,
                             .progress = ToProgress(progress)};
  return RunJob([&](Outcome& outcome) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(QatConvertReport report,
                          ConvertTrainedAndCheck(model, job));
    if (!report.ok()) {
      outcome.missed =
          "the int8 model is far from the trained one; --no-verify saves it as "
          "it is";
    }
    Report(std::move(report.converted), outcome);
    if (report.error && report.error->mismatch.empty()) {
      outcome.json["output_sqnr_db"] = report.error->sqnr_db;
    }
    return absl::OkStatus();
  });
}

}  // namespace

void BindModelJobs(py::module_& native) {
  using py::arg;
  native.def("pass_names", [] {
    Names names;
    for (const FrozenPass& pass : BuiltInFrozenPasses()) {
      names.emplace_back(pass.name);
    }
    return names;
  });
  native.def("optimize", Optimize, arg("model"), arg("inputs"), arg("progress"),
             arg("to_eval_mode"), arg("fold"), arg("verify"), arg("exact"),
             arg("preserve"), arg("drop"), arg("skip"), arg("cuda"));
  native.def("set_mode", SwitchMode);
  native.def("qat_prepare", Prepare);
  native.def("qat_convert", ConvertPrepared);
}

}  // namespace graft::python
