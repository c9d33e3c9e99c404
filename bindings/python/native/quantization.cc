// Quantizing a model, and comparing it with the float one.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graft/bindings/python/native/bindings.h"
#include "graft/bindings/python/native/outcome.h"
#include "graft/bindings/python/native/unlocked.h"
#include "graft/bindings/python/native/values.h"
#include "graft/ir/status.h"
#include "graft/numeric_suite/report/report.h"
#include "graft/tools/graft/compare/tables.h"
#include "graft/tools/graft/quantize/summary.h"
#include "graft/workflows/compare.h"
#include "graft/workflows/quantize.h"
#include "graft/workflows/quantize_settings.h"

namespace graft::python {
namespace {

// `score` must outlive the result.
Metric CustomMetric(py::handle score, bool takes_data) {
  return Metric::Custom([=](const Model& model,
                            const Dataset& data) -> absl::StatusOr<double> {
    std::vector<std::pair<Values, c10::IValue>> calls(takes_data ? data.size()
                                                                 : 0);
    for (size_t i = 0; i < calls.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(calls[i].first, data.Read(i));
      ABSL_ASSIGN_OR_RETURN(calls[i].second, data.ReadLabels(i));
    }
    // Python may keep it.
    ABSL_ASSIGN_OR_RETURN(Model copy, model.Clone());
    double result = 0;
    CallPython([&] {
      py::list batches;
      for (const auto& [inputs, labels] : calls) {
        batches.append(py::make_tuple(ToPython(inputs), ToPython(labels)));
      }
      result = score(std::move(copy), batches).cast<double>();
    });
    return result;
  });
}

Recipe MakeRecipe(const std::string& path, const std::string& text,
                  bool dynamic, bool float16, std::string weights,
                  int group_size, std::string effort, std::string target,
                  std::string observer, std::optional<double> smoothing,
                  std::vector<std::string> keep_float) {
  QuantizeSettings settings;
  settings.dynamic = dynamic;
  settings.float16 = float16;
  settings.weights = std::move(weights);
  settings.group_size = group_size;
  settings.effort = std::move(effort);
  settings.target = std::move(target);
  settings.observer = std::move(observer);
  settings.smoothing = smoothing;
  settings.keep_float = std::move(keep_float);
  return UnlockedValue([&]() -> absl::StatusOr<Recipe> {
    if (path.empty() && text.empty()) return RecipeFor(settings);
    ABSL_ASSIGN_OR_RETURN(Recipe base,
                          path.empty() ? ParseRecipe(text) : LoadRecipe(path));
    return RecipeFor(settings, std::move(base));
  });
}

py::dict QuantizeModel(const Model& model, const Recipe& recipe,
                       const PatternTable& table,
                       std::optional<Dataset> calibration,
                       std::optional<Dataset> validation,
                       std::optional<Metric> metric, double budget,
                       std::optional<double> min_sqnr,
                       const py::function& progress) {
  QuantizeJob job = {.recipe = {recipe},
                     .validation = std::move(validation),
                     .min_sqnr_db = min_sqnr,
                     .patterns = &table,
                     .progress = ToProgress(progress)};
  if (!calibration && (NeedsStatistics(recipe) || NeedsData(recipe))) {
    RaiseIfError(absl::InvalidArgumentError(
        "give typical inputs with --calibration; --dynamic and --weights alone "
        "need none"));
  }
  if (calibration) job.calibration = {*std::move(calibration), "calibration"};
  if (metric) job.budget = {*std::move(metric), budget};
  return RunJob([&](Outcome& outcome) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(QuantizeReport report, QuantizeAndCheck(model, job));
    outcome.AddSwitch(report.switched);
    outcome.AddWarnings(report.warnings);
    outcome.missed =
        cli::Summarize(report, {outcome.text, outcome.json}).message();
    outcome.json["recipe"] = PrintRecipe(report.quantized.recipe);
    outcome.models.push_back(std::move(report.quantized.model));
    return absl::OkStatus();
  });
}

py::dict CompareTwo(const Model& reference, const Model& other,
                    const PatternTable& table,
                    const std::pair<std::string, std::string>& names,
                    const std::string& logged, std::optional<Dataset> inputs,
                    std::optional<Metric> metric, bool bfloat16, bool profile,
                    const py::function& progress) {
  const CompareJob job = {.inputs = std::move(inputs),
                          .precision = bfloat16 ? EnginePrecision::kBfloat16
                                                : EnginePrecision::kFloat32,
                          .timed = profile,
                          .patterns = &table,
                          .progress = ToProgress(progress),
                          .metric = std::move(metric)};
  return RunJob([&](Outcome& outcome) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const CompareReport report,
                          logged.empty()
                              ? CompareLayers(reference, other, job)
                              : CompareWithLogFiles(reference, logged, job));
    const ComparedFiles files = {.reference = names.first,
                                 .other = names.second};
    outcome.json = ComparisonToJson(report.comparison, files);
    outcome.html = ComparisonToHtml(report.comparison, files);
    outcome.text = cli::FormatComparison(
        report.comparison, {.costs = profile, .notes = !logged.empty()});
    for (const auto& switched : report.switched) outcome.AddSwitch(switched);
    outcome.AddWarnings(report.warnings);
    return absl::OkStatus();
  });
}

}  // namespace

void BindQuantization(py::module_& native) {
  using py::arg;
  native.def("metric_names", Metric::Names);
  py::class_<Metric>(native, "Metric", py::module_local())
      .def(py::init([](const py::str& name, std::string output) {
        Metric metric = Metric::Named(std::string(name)).value();
        metric.output = std::move(output);
        return metric;
      }))
      .def(py::init(&CustomMetric), py::keep_alive<1, 2>());
  py::class_<Recipe>(native, "Recipe", py::module_local())
      .def(py::init(&MakeRecipe), arg("path"), arg("text"), arg("dynamic"),
           arg("float16"), arg("weights"), arg("group_size"), arg("effort"),
           arg("target"), arg("observer"), arg("smoothing"), arg("keep_float"));
  native.def("quantize", QuantizeModel, arg("model"), arg("recipe"),
             arg("table"), arg("calibration"), arg("validation"), arg("metric"),
             arg("budget"), arg("min_sqnr"), arg("progress"));
  native.def("compare", CompareTwo, arg("reference"), arg("other"),
             arg("table"), arg("names"), arg("logged"), arg("inputs"),
             arg("metric"), arg("bfloat16"), arg("profile"), arg("progress"));
}

}  // namespace graft::python
