// Models, and the calls that they take.

#include <pybind11/pybind11.h>

#include <cstddef>
#include <string>

#include "graft/bindings/python/native/bindings.h"
#include "graft/bindings/python/native/unlocked.h"
#include "graft/bindings/python/native/values.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/model/model_file.h"
#include "graft/model/pt2/pt2_file.h"

namespace graft::python {
namespace {

const Graph& MainGraph(const Model& model) {
  const absl::StatusOr<const Graph*> graph = model.FindMethod("");
  RaiseIfError(graph.status());
  return **graph;
}

py::dict InputTypes(const Model& model) {
  const py::dict types;
  for (const Value* input : MainGraph(model).inputs()) {
    types[ToText(input->name())] = ToText(input->type().ToString());
  }
  return types;
}

py::list Bind(const Model& model, const py::tuple& args,
              const py::dict& kwargs) {
  const Graph& graph = MainGraph(model);
  const Values positional = ToValues(args);
  const c10::impl::GenericDict keywords = ToKeywords(kwargs);
  return ToPython(UnlockedValue(
      [&] { return BindCall(model, graph, positional, keywords); }));
}

void Check(const Model& model, const py::list& call) {
  const Graph& graph = MainGraph(model);
  const Values inputs = ToValues(call);
  Unlocked([&] { return CheckInputs(model, graph, inputs).status(); });
}

// `calls` has (inputs, labels) for each call, and must outlive the result.
Dataset FromSequence(py::handle calls) {
  return {py::len(calls),
          [calls](size_t index) {
            Values inputs;
            CallPython([&] {
              inputs = ToValues(calls[py::int_(index)][py::int_(0)]);
            });
            return DeepCopy(inputs);
          },
          [calls](size_t index) {
            c10::IValue labels;
            CallPython(
                [&] { labels = ToValue(calls[py::int_(index)][py::int_(1)]); });
            return labels;
          }};
}

}  // namespace

void BindModels(py::module_& native) {
  py::class_<Model>(native, "Model", py::module_local())
      .def(py::init([](const std::string& path) {
        return UnlockedValue([&] { return LoadModel(path); });
      }))
      .def("save",
           [](const Model& model, const std::string& path) {
             Unlocked([&] { return SaveModel(model, path); });
           })
      .def(
          "format",
          [](const Model& model) { return ToText(FormatName(model.format())); })
      .def("graph",
           [](const Model& model) {
             return ToText(PrintGraph(MainGraph(model)));
           })
      .def("input_types", InputTypes)
      .def("sample_inputs",
           [](const Model& model) -> py::object {
             if (!model.sample_inputs()) return py::none();
             return ToPython(DeepCopy(*model.sample_inputs()));
           })
      .def("result_spec",
           [](const Model& model) {
             return ToText(SerializedResultSpec(model));
           })
      .def("result_keys",
           [](const Model& model, const py::list& results) {
             py::list keys;
             for (const std::string& key :
                  ResultKeys(model, ToValues(results))) {
               keys.append(ToText(key));
             }
             return keys;
           })
      .def("bind", Bind)
      .def("check", Check)
      .def("read_inputs", [](const Model& model, const std::string& path) {
        return ToPython(UnlockedValue([&] { return ReadInputs(model, path); }));
      });

  py::class_<Dataset>(native, "Dataset", py::module_local())
      .def(py::init(&FromSequence), py::keep_alive<1, 2>())
      .def(py::init([](const Model& model, const std::string& path) {
             return UnlockedValue([&] { return Dataset::Open(model, path); });
           }),
           py::keep_alive<1, 2>());
}

}  // namespace graft::python
