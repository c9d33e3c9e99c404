// graft_optimize(), graft_quantize() and their reports.

#include <cstddef>
#include <cstdio>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graft/bindings/c/boundary.h"
#include "graft/bindings/c/graft.h"
#include "graft/bindings/c/model.h"
#include "graft/bindings/c/tensors.h"
#include "graft/ir/status.h"
#include "graft/workflows/optimize.h"
#include "graft/workflows/quantize.h"
#include "graft/workflows/quantize_settings.h"

struct GraftReport {
  std::map<std::string, double, std::less<>> figures;
  std::vector<std::string> warnings;
};

namespace graft::c {
namespace {

void AddWarnings(const std::map<std::string, int>& switched,
                 std::vector<std::string> warnings, GraftReport& report) {
  report.warnings = std::move(warnings);
  if (switched.empty()) return;
  report.warnings.push_back(
      absl::StrCat("the model was switched to eval mode: ",
                   absl::StrJoin(switched, ", ", absl::PairFormatter(": "))));
}

absl::StatusOr<Model> Optimize(const Model& original,
                               const GraftOptimizeOptions& given,
                               GraftReport& report) {
  OptimizeOptions options = {
      .freeze = {.folds = {.optimize_numerics = !given.exact}},
      .verify = !given.no_verify,
      .progress = CancellingProgress(given.progress, given.context)};
  if (given.inputs != nullptr || given.input_count > 0) {
    ABSL_ASSIGN_OR_RETURN(options.freeze.folds.example_inputs,
                          Copy(given.inputs, given.input_count));
  }
  ABSL_ASSIGN_OR_RETURN(Model model, original.Clone());
  ABSL_ASSIGN_OR_RETURN(OptimizeReport done, OptimizeAndCheck(model, options));
  if (!done.ok()) {
    return CheckFailed(
        absl::StrCat(done.agreement->mismatch,
                     "; `exact` leaves out the folds that change rounding"));
  }
  AddWarnings(done.switched, std::move(done.warnings), report);
  if (done.agreement) {
    report.figures["max_abs_error"] = done.agreement->max_abs_error;
  } else if (options.verify) {
    report.warnings.emplace_back(
        "the result is unchecked; give `inputs` to check it");
  }
  return model;
}

absl::StatusOr<Recipe> RecipeOf(const GraftQuantizeOptions& given) {
  QuantizeSettings settings;
  settings.dynamic = given.dynamic;
  settings.float16 = given.float16;
  settings.weights = OrEmpty(given.weights);
  settings.effort = OrEmpty(given.effort);
  settings.target = OrEmpty(given.target);
  settings.group_size = given.group_size;
  for (size_t i = 0; i < given.keep_float_count; ++i) {
    if (given.keep_float == nullptr || given.keep_float[i] == nullptr) {
      return absl::InvalidArgumentError("a name in `keep_float` is null");
    }
    settings.keep_float.emplace_back(given.keep_float[i]);
  }
  if (given.recipe == nullptr) return RecipeFor(settings);
  ABSL_ASSIGN_OR_RETURN(Recipe base, LoadRecipe(given.recipe));
  return RecipeFor(settings, std::move(base));
}

absl::StatusOr<std::optional<Budget>> BudgetOf(
    const GraftQuantizeOptions& given) {
  if (given.metric == nullptr) {
    if (given.budget == 0) return std::nullopt;
    return absl::InvalidArgumentError("`budget` needs a `metric`");
  }
  if (given.no_verify) {
    return absl::InvalidArgumentError("choose one of `metric` and `no_verify`");
  }
  const std::optional<Metric> metric = Metric::Named(given.metric);
  if (!metric) {
    return absl::InvalidArgumentError(
        absl::StrCat("there is no metric '", given.metric, "'; there are ",
                     absl::StrJoin(Metric::Names(), ", ")));
  }
  return Budget{*metric, given.budget};
}

absl::StatusOr<QuantizeJob> JobOf(const GraftQuantizeOptions& given) {
  QuantizeJob job = {
      .recipe = {.name = OrEmpty(given.recipe)},
      .progress = CancellingProgress(given.progress, given.context)};
  ABSL_ASSIGN_OR_RETURN(job.recipe.value, RecipeOf(given));
  ABSL_ASSIGN_OR_RETURN(job.budget, BudgetOf(given));
  for (const GraftDataset* data : {given.calibration, given.validation}) {
    if (data != nullptr && data->View().size() == 0) {
      return absl::InvalidArgumentError("a dataset has no calls");
    }
  }
  if (given.validation != nullptr) job.validation = given.validation->View();
  if (given.calibration != nullptr) {
    job.calibration = {given.calibration->View(), given.calibration->path};
  } else if (NeedsStatistics(job.recipe.value) || NeedsData(job.recipe.value)) {
    return absl::InvalidArgumentError(
        "give typical inputs as `calibration`; `dynamic` and `weights` alone "
        "need none");
  }
  return job;
}

std::string WhyRefused(const QuantizeReport& report) {
  if (report.search) return report.search->summary;
  if (report.verdict == QuantizeReport::Verdict::kSuspect) {
    return absl::StrCat("the output could not be measured, and the weights of ",
                        report.suspect,
                        " suggest an outlier that would ruin it; give "
                        "`validation`, or name that layer in `keep_float`");
  }
  return absl::StrFormat(
      "quantization ruins the model: %.1f dB is below %g dB; a `metric` and a "
      "`budget` keep the worst layers in float",
      *report.sqnr_db, report.least_sqnr_db);
}

absl::StatusOr<Model> Quantize(const Model& model,
                               const GraftQuantizeOptions& given,
                               GraftReport& report) {
  ABSL_ASSIGN_OR_RETURN(const QuantizeJob job, JobOf(given));
  ABSL_ASSIGN_OR_RETURN(QuantizeReport done, QuantizeAndCheck(model, job));
  if (!done.ok() && !given.no_verify) return CheckFailed(WhyRefused(done));
  AddWarnings(done.switched, std::move(done.warnings), report);
  if (const std::optional<OutputError>& error = done.error) {
    auto& figures = report.figures;
    if (error->mismatch.empty()) figures["output_sqnr_db"] = error->sqnr_db;
    if (error->top1_agreement) {
      figures["top1_agreement"] = *error->top1_agreement;
    }
    if (error->metric) figures["reached"] = error->metric->reached;
  }
  return std::move(done.quantized.model);
}

template <typename Options, typename Job>
GraftStatus* RunJob(Job job, const GraftModel* model, const Options* options,
                    GraftModel** result, GraftReport** report) {
  if (report != nullptr) *report = nullptr;
  const auto run = [&]() -> absl::StatusOr<std::unique_ptr<GraftModel>> {
    ABSL_ASSIGN_OR_RETURN(const Options given, ReadOptions(options));
    auto found = std::make_unique<GraftReport>();
    ABSL_ASSIGN_OR_RETURN(Model made, job(*model->model, given, *found));
    auto handle = std::make_unique<GraftModel>(std::move(made));
    if (report != nullptr) {
      *report = found.release();
    } else {
      for (const std::string& warning : found->warnings) {
        std::fprintf(stderr, "graft: warning: %s\n", warning.c_str());
      }
    }
    return handle;
  };
  return Create({{model, "model"}}, result, run);
}

}  // namespace
}  // namespace graft::c

GraftStatus* graft_optimize(const GraftModel* model,
                            const GraftOptimizeOptions* options,
                            GraftModel** optimized, GraftReport** report) {
  return graft::c::RunJob(graft::c::Optimize, model, options, optimized,
                          report);
}

GraftStatus* graft_quantize(const GraftModel* model,
                            const GraftQuantizeOptions* options,
                            GraftModel** quantized, GraftReport** report) {
  return graft::c::RunJob(graft::c::Quantize, model, options, quantized,
                          report);
}

double graft_report_figure(const GraftReport* report, const char* name) {
  if (report != nullptr && name != nullptr) {
    const auto found = report->figures.find(name);
    if (found != report->figures.end()) return found->second;
  }
  return std::numeric_limits<double>::quiet_NaN();
}

const char* graft_report_warning(const GraftReport* report, size_t index) {
  return report != nullptr && index < report->warnings.size()
             ? report->warnings[index].c_str()
             : nullptr;
}

void graft_report_free(GraftReport* report) { delete report; }
