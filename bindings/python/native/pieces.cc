// Taking models apart: into regions, into their differences, and down to a
// fault.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "graft/bindings/python/native/bindings.h"
#include "graft/bindings/python/native/outcome.h"
#include "graft/bindings/python/native/unlocked.h"
#include "graft/bindings/python/native/values.h"
#include "graft/ir/status.h"
#include "graft/tools/graft/diff/summary.h"
#include "graft/tools/graft/partition/summary.h"
#include "graft/tools/graft/partition/support.h"
#include "graft/workflows/diff/diff.h"
#include "graft/workflows/partition/partition_model.h"
#include "graft/workflows/picture/pages.h"
#include "graft/workflows/reduce/reduce.h"

namespace graft::python {
namespace {

using Names = std::vector<std::string>;

// A misspelt name would else only show as smaller regions.
void WarnOfUnused(const Names& names, const Graph& graph, Outcome& outcome) {
  const std::vector<Node*> nodes = graph.AllNodes();
  for (const std::string& name : names) {
    const Support supports = SupportOperators({name});
    if (absl::c_none_of(nodes, [&](Node* node) { return supports(*node); })) {
      outcome.warnings.push_back("the model does not call " + name);
    }
  }
}

// The outcome, whose models are the regions, and the whole for saving.
py::tuple Cut(const Model& model, const Names& supported,
              const PatternTable* table, const py::object& call,
              const std::string& title) {
  const std::optional<Values> inputs =
      call.is_none() ? model.sample_inputs() : ToValues(call);
  const bool named_inputs = !call.is_none();
  std::unique_ptr<PartitionedModel> whole;
  const py::dict result = RunJob([&](Outcome& outcome) -> absl::Status {
    const Names names = cli::OperatorNames(supported);
    ABSL_ASSIGN_OR_RETURN(
        PartitionedModel parts,
        PartitionModel(model,
                       {.supports = SupportOperators(names), .table = table}));
    WarnOfUnused(names, model.graph(), outcome);
    // A model may call operators that have a kernel only on the device.
    absl::Status added =
        inputs ? AddSampleInputs(*inputs, parts)
               : absl::NotFoundError("the model has none; pass --inputs");
    if (!added.ok() && named_inputs) return added;
    if (!added.ok() && !parts.regions.empty()) {
      outcome.warnings.push_back(
          absl::StrCat("the regions have no sample inputs: ", added.message()));
    }
    Names regions;
    for (const Region& region : parts.regions) {
      regions.push_back(region.name);
      ABSL_ASSIGN_OR_RETURN(Model copy, region.model.Clone());
      outcome.models.push_back(std::move(copy));
    }
    cli::Summarize(parts, regions, {outcome.text, outcome.json});
    outcome.html = RegionsToHtml(model, parts, title);
    whole = std::make_unique<PartitionedModel>(std::move(parts));
    return absl::OkStatus();
  });
  return py::make_tuple(result, std::move(whole));
}

py::list SaveAll(const PartitionedModel& whole, const std::string& folder) {
  py::list paths;
  for (const std::string& path :
       UnlockedValue([&] { return SaveRegions(whole, folder); })) {
    paths.append(py::bytes(path));
  }
  return paths;
}

py::dict Diff(const Model& before, const Model& after,
              const std::pair<std::string, std::string>& titles) {
  return RunJob([&](Outcome& outcome) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const ModelDiff diff, DiffModels(before, after));
    outcome.AddWarnings(diff.warnings);
    cli::Summarize(diff, {outcome.text, outcome.json});
    outcome.html = DiffToHtml(diff, before, after, titles.first, titles.second);
    return absl::OkStatus();
  });
}

// `predicate` must outlive the result.
Criterion PythonCriterion(py::handle predicate) {
  return Satisfies([predicate](const Model& candidate) {
    absl::StatusOr<Model> copy = candidate.Clone();  // Python may keep it.
    bool holds = false;
    CallPython([&] {
      RaiseIfError(copy.status());
      holds = predicate(*std::move(copy)).cast<bool>();
    });
    return holds;
  });
}

py::dict Reduce(const Model& model, const Criterion& criterion,
                const py::object& inputs, bool randomize,
                std::optional<double> timeout, std::string save_to,
                const py::function& progress) {
  ReduceJob job = {.randomize = randomize,
                   .save_to = std::move(save_to),
                   .progress = ToProgress(progress)};
  job.timeout_seconds = timeout.value_or(job.timeout_seconds);
  // A tensor that Python knows would need the GIL in a forked process.
  if (!inputs.is_none()) job.inputs = DeepCopy(ToValues(inputs));
  return RunJob([&](Outcome& outcome) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(ReduceReport report,
                          ReduceModel(model, criterion, job));
    outcome.json = {{"calls_before", report.calls_before},
                    {"calls_after", report.calls_after},
                    {"runs", report.runs},
                    {"timed_out", report.timed_out}};
    outcome.text =
        absl::StrCat("Kept ", report.calls_after, " of ", report.calls_before,
                     " calls, after ", report.runs, " runs of the test.\n");
    if (report.timed_out > 0) {
      outcome.warnings.push_back(
          absl::StrCat(report.timed_out,
                       " of the runs reached the timeout, and counted as not "
                       "showing the fault"));
    }
    outcome.models.push_back(std::move(report.model));
    return absl::OkStatus();
  });
}

}  // namespace

void BindPieces(py::module_& native) {
  using py::arg;
  py::class_<PartitionedModel>(native, "Regions", py::module_local())
      .def("save", SaveAll);
  native.def("partition", Cut);
  native.def("diff", Diff);
  py::class_<Criterion>(native, "Criterion", py::module_local())
      .def_static("command", CommandSucceeds)
      .def_static("engine", EngineDiffers)
      .def_static("optimize", [] { return OptimizeDiffers(); })
      .def_static("function", PythonCriterion, py::keep_alive<0, 1>());
  native.def("reduce", Reduce, arg("model"), arg("criterion"), arg("inputs"),
             arg("randomize"), arg("timeout"), arg("save_to"), arg("progress"));
}

}  // namespace graft::python
