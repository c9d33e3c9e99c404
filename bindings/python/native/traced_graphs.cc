// A graph that torch.compile traced, served on the module's own weights.

#include <pybind11/pybind11.h>
#include <torch/csrc/Dtype.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graft/bindings/python/native/bindings.h"
#include "graft/bindings/python/native/served_model.h"
#include "graft/bindings/python/native/unlocked.h"
#include "graft/bindings/python/native/values.h"
#include "graft/bindings/python/native/weight_watch.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"

namespace graft::python {
namespace {

class TracedGraph {
 public:
  // Each get_attr of `text` names a position in `weights`.
  TracedGraph(const std::string& text, const py::list& weights,
              const EngineOptions& options) {
    Graph graph =
        UnlockedValue([&] { return ParseGraph(text, DispatcherSchemas()); });
    std::vector<std::pair<Node*, size_t>> attributes;
    for (Node* node : graph.AllNodes()) {
      if (node->kind() != NodeKind::kGetAttr) continue;
      const size_t index = std::stoul(node->target());
      attributes.emplace_back(node, index);
      Hold(ToTensor(weights[index]).detach(), node, graph);
    }
    const Effects effects(graph);
    for (const auto& [node, index] : attributes) {
      const at::Tensor& weight = ToTensor(weights[index]);
      const Value& value = *node->result();
      if (effects.IsWritten(value)) {
        // The engine reads state afresh on each call.
        state_.emplace_back(index, weight.detach());
        continue;
      }
      watches_.emplace_back(index, WeightWatch(weight));
      if (!effects.MayAliasOutput(value)) {
        Hold(WeightWatch::Unwatched(weight), node, graph);
      }
    }
    writes_ = !state_.empty();
    for (const Value* input : graph.inputs()) {
      writes_ |= effects.IsWritten(*input);
    }
    served_ = UnlockedValue(
        [&] { return ServedModel::Create(Model(std::move(graph)), options); });
  }

  bool writes() const { return writes_; }

  bool Serves(const py::list& weights) const {
    for (const auto& [index, watch] : watches_) {
      if (!watch.IsUnchanged(ToTensor(weights[index]))) return false;
    }
    for (const auto& [index, held] : state_) {
      if (!held.is_set_to(ToTensor(weights[index]))) return false;
    }
    return true;
  }

  py::list Run(const py::list& call) {
    const Values inputs = ToValues(call);
    return ToPython(UnlockedValue([&] {
      return served_->With([&](Engine& engine) { return engine.Run(inputs); });
    }));
  }

 private:
  static void Hold(const at::Tensor& tensor, Node* get_attr, Graph& graph) {
    graph.SetAttribute(get_attr, {.role = get_attr->attribute().role,
                                  .payload = MakePayload(tensor)});
  }

  std::shared_ptr<ServedModel> served_;
  std::vector<std::pair<size_t, WeightWatch>> watches_;
  std::vector<std::pair<size_t, at::Tensor>> state_;
  bool writes_ = false;
};

// As graph text spells it, or None.
py::object NameOfDType(py::handle dtype) {
  if (!THPDtype_Check(dtype.ptr())) throw py::type_error("expected a dtype");
  const std::optional<DType> known =
      ToDType(reinterpret_cast<THPDtype*>(dtype.ptr())->scalar_type);
  if (!known) return py::none();
  return ToText(DTypeName(*known));
}

}  // namespace

void BindTracedGraphs(py::module_& native) {
  py::class_<TracedGraph>(native, "TracedGraph", py::module_local())
      .def(
          py::init<const std::string&, const py::list&, const EngineOptions&>())
      .def("writes", &TracedGraph::writes)
      .def("serves", &TracedGraph::Serves)
      .def("run", &TracedGraph::Run);
  native.def("dtype_name", NameOfDType);
}

}  // namespace graft::python
