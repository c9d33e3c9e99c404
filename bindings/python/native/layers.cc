// The fusion tables, and the tensors of two models side by side.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "graft/bindings/python/native/bindings.h"
#include "graft/bindings/python/native/unlocked.h"
#include "graft/bindings/python/native/values.h"
#include "graft/ir/status.h"
#include "graft/numeric_suite/shadows.h"
#include "graft/quant_patterns/fused_groups.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/tools/graft/common/pattern_table_file.h"
#include "graft/tools/graft/partition/support.h"

namespace graft::python {
namespace {

PatternTable TableForQuantizing(const std::string& path) {
  return UnlockedValue([&] { return cli::LoadPatternTable(path); })
      .value_or(PatternTable::Default());
}

py::list Fusions(const PatternTable& table) {
  py::list fusions;
  for (const ReversedFusion& fusion : table.ReversedFusions()) {
    const std::vector<std::string> links =
        absl::StrSplit(fusion.ToString(), " <- ");
    fusions.append(py::make_tuple(links, fusion.base_index));
  }
  return fusions;
}

py::list Groups(const PatternTable& table, const Model& model) {
  const Graph* graph = UnlockedValue([&] { return model.FindMethod(""); });
  py::list groups;
  for (const FusedGroup& group : FindFusedGroups(*graph, table)) {
    py::list layers;
    for (const Node* node : group.nodes) layers.append(ToText(node->label()));
    groups.append(py::make_tuple(layers, ToText(group.base->label())));
  }
  return groups;
}

Operator OperatorSpelled(absl::string_view text) {
  if (absl::ConsumeSuffix(&text, "()")) return Operator::Module(text);
  if (absl::ConsumePrefix(&text, ".")) return Operator::Method(text);
  return Operator::Function(text);
}

class PairList final : public ShadowLogger {
 public:
  void Add(const std::string& name, const at::Tensor& reference,
           const at::Tensor& other) {
    pairs_.emplace_back(name, Values{reference.clone(), other.is_quantized()
                                                            ? other.dequantize()
                                                            : other.clone()});
  }

  absl::Status Log(const Layer& layer, const at::Tensor& reference,
                   const at::Tensor& other) override {
    Add(layer.name, reference, other);
    return absl::OkStatus();
  }

  py::list ToList() const {
    py::list list;
    for (const auto& [name, pair] : pairs_) {
      list.append(
          py::make_tuple(ToText(name), ToPython(pair[0]), ToPython(pair[1])));
    }
    return list;
  }

 private:
  std::vector<std::pair<std::string, Values>> pairs_;
};

py::list Weights(const Model& reference, const Model& other) {
  PairList pairs;
  Unlocked([&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const WeightComparison found,
                          CompareWeights(reference, other));
    for (const WeightPair& weight : found.weights) {
      pairs.Add(weight.name, weight.reference, weight.other);
    }
    return absl::OkStatus();
  });
  return pairs.ToList();
}

py::list Shadows(const Model& reference, const Model& other,
                 const py::list& call, const std::vector<std::string>& types) {
  const Values inputs = ToValues(call);
  PairList pairs;
  Unlocked([&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(ShadowModel shadowed,
                          ShadowModel::Create(reference, other, types));
    return shadowed.Run(DeepCopy(inputs), pairs).status();
  });
  return pairs.ToList();
}

}  // namespace

void BindLayers(py::module_& native) {
  py::class_<PatternTable>(native, "PatternTable", py::module_local())
      .def(py::init(&TableForQuantizing))
      .def_static(
          "named",
          [](const std::string& name) {
            return UnlockedValue([&] { return cli::LoadBackendTable(name); });
          })
      .def("reversed_fusions", Fusions)
      .def("fused_groups", Groups)
      .def("are_related",
           [](const PatternTable& table, const std::string& first,
              const std::string& second) {
             return table.AreRelated(OperatorSpelled(first),
                                     OperatorSpelled(second));
           });
  native.def("compare_weights", Weights);
  native.def("shadow_outputs", Shadows);
}

}  // namespace graft::python
