#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "graft/conformance/numeric_suite/steps.pb.h"
#include "graft/conformance/trial.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/model/dataset.h"
#include "graft/model/model_file.h"
#include "graft/numeric_suite/comparison.h"
#include "graft/numeric_suite/observers.h"
#include "graft/numeric_suite/shadows.h"
#include "graft/quant_patterns/markers.h"
#include "graft/quantizer/prepare.h"

namespace graft::conformance {
namespace {

constexpr char kInt8[] = "int8";
constexpr double kToleranceDb = 0.1;

// LibTorch's quantized engine, for the length of a trial.
class EngineChoice {
 public:
  ~EngineChoice() { at::globalContext().setQEngine(previous_); }

  static absl::Status Select(absl::string_view name) {
    for (const at::QEngine engine : at::Context::supportedQEngines()) {
      if (absl::AsciiStrToLower(c10::toString(engine)) != name) continue;
      at::globalContext().setQEngine(engine);
      return absl::OkStatus();
    }
    return absl::NotFoundError(absl::StrCat("LibTorch has no engine ", name));
  }

 private:
  at::QEngine previous_ = at::globalContext().qEngine();
};

absl::Status TakeConvertFx(Trial& trial, const ConvertFxStep& step) {
  ABSL_RETURN_IF_ERROR(trial.State<EngineChoice>().Select(step.engine()));
  ABSL_ASSIGN_OR_RETURN(const std::string path, trial.TakeFile(kInt8));
  ABSL_ASSIGN_OR_RETURN(Model model, LoadModel(path));
  ABSL_ASSIGN_OR_RETURN(Values inputs, trial.inputs());
  trial.SetModel(kInt8, std::move(model), std::move(inputs));
  return absl::OkStatus();
}

absl::Status CheckRemoveObservers(Trial& trial, const RemoveObserversStep&) {
  ABSL_ASSIGN_OR_RETURN(const Datum* text, trial.Take("prepared"));
  ABSL_ASSIGN_OR_RETURN(const Datum* count, trial.Take("observers"));
  ABSL_ASSIGN_OR_RETURN(const Datum* fused_text, trial.Take("fused"));
  ABSL_ASSIGN_OR_RETURN(Graph graph, ParseGraph(text->text()));
  ABSL_ASSIGN_OR_RETURN(const Graph fused, ParseGraph(fused_text->text()));
  ABSL_RETURN_IF_ERROR(
      ExpectEqual("observers", count->integer(), RemoveObservers(graph)));
  ABSL_RETURN_IF_ERROR(
      ExpectEqual("the graph", PrintGraph(fused), PrintGraph(graph)));

  ABSL_ASSIGN_OR_RETURN(Model * model, trial.model());
  ABSL_ASSIGN_OR_RETURN(*model, Prepare(*model));
  if (RemoveObservers(model->graph()) == 0) {
    return Mismatch("Prepare() added no observer");
  }
  return ExpectEqual(
      "observers left", 0,
      absl::c_count_if(model->graph().AllNodes(),
                       [](const Node* node) { return IsObserver(*node); }));
}

// Takes PyTorch's float and quantized tensors, and compares graft's with them.
absl::Status CheckPair(Trial& trial, absl::string_view name,
                       const at::Tensor& reference, const at::Tensor& other,
                       bool values) {
  ABSL_ASSIGN_OR_RETURN(const c10::IValue golden, trial.TakeValue(name));
  const Values expected = Flatten({golden});
  if (values) {
    return ExpectClose(name, expected, {reference, other.dequantize()});
  }
  const std::string shape = absl::StrJoin(expected[0].toTensor().sizes(), ",");
  ABSL_RETURN_IF_ERROR(ExpectEqual("the float shape", shape,
                                   absl::StrJoin(reference.sizes(), ",")));
  return ExpectEqual("the quantized shape", shape,
                     absl::StrJoin(other.sizes(), ","));
}

absl::StatusOr<Model> FloatSide(Trial& trial, bool prepared) {
  ABSL_ASSIGN_OR_RETURN(const Model* model, trial.model());
  return prepared ? Prepare(*model) : model->Clone();
}

absl::Status CheckWeights(Trial& trial, const CompareWeightsStep& step) {
  ABSL_ASSIGN_OR_RETURN(const Model model, FloatSide(trial, step.prepared()));
  ABSL_ASSIGN_OR_RETURN(const Model* int8, trial.model(kInt8));
  ABSL_ASSIGN_OR_RETURN(const WeightComparison found,
                        CompareWeights(model, *int8));
  ABSL_ASSIGN_OR_RETURN(const Datum* count, trial.Take("count"));
  ABSL_RETURN_IF_ERROR(
      ExpectEqual("weights", count->integer(), std::ssize(found.weights)));
  std::vector<std::string> keys;
  for (const WeightPair& pair : found.weights) {
    if (!absl::c_linear_search(keys, pair.pytorch_key)) {
      keys.push_back(pair.pytorch_key);
    }
    ABSL_RETURN_IF_ERROR(
        CheckPair(trial, "weights", pair.reference, pair.other, step.values()));
  }
  return ExpectEqual("keys", absl::StrJoin(step.key(), " "),
                     absl::StrJoin(keys, " "));
}

absl::Status CheckShadows(Trial& trial, const CompareShadowsStep& step) {
  ABSL_ASSIGN_OR_RETURN(const Model model, FloatSide(trial, step.prepared()));
  ABSL_ASSIGN_OR_RETURN(const Model* int8, trial.model(kInt8));
  ABSL_ASSIGN_OR_RETURN(const Values inputs, trial.inputs());
  const std::vector<std::string> types(step.type().begin(), step.type().end());
  ABSL_ASSIGN_OR_RETURN(ShadowModel shadowed,
                        ShadowModel::Create(model, *int8, types));
  RecordingLogger logger;
  ABSL_RETURN_IF_ERROR(shadowed.Run(DeepCopy(inputs), logger).status());
  std::vector<std::string> keys;
  for (const auto& [key, logged] : logger.outputs()) {
    keys.push_back(key);
    ABSL_RETURN_IF_ERROR(
        ExpectEqual("shadows", 1, std::ssize(logged.reference)));
    ABSL_RETURN_IF_ERROR(ExpectEqual("outputs", 1, std::ssize(logged.other)));
    ABSL_RETURN_IF_ERROR(CheckPair(trial, "outputs", logged.reference[0],
                                   logged.other[0], step.values()));
  }
  return ExpectEqual("keys", absl::StrJoin(step.key(), " "),
                     absl::StrJoin(keys, " "));
}

absl::Status CheckFigure(Trial& trial, absl::string_view kind,
                         const std::optional<ErrorMetrics>& error) {
  ABSL_ASSIGN_OR_RETURN(const Datum* golden, trial.Take(kind));
  if (!error || !golden->has_real()) {
    return ExpectEqual(absl::StrCat("having a ", kind, " error"),
                       golden->has_real(), error.has_value());
  }
  if (std::abs(golden->real() - error->sqnr_db) <= kToleranceDb) {
    return absl::OkStatus();
  }
  return ExpectEqual(kind, golden->real(), error->sqnr_db);
}

absl::Status CheckLayer(Trial& trial, const Comparison& comparison,
                        absl::string_view name) {
  for (const LayerComparison& layer : comparison.layers) {
    if (layer.layer.name != name) continue;
    ABSL_RETURN_IF_ERROR(CheckFigure(trial, "weight", layer.weight()));
    ABSL_RETURN_IF_ERROR(CheckFigure(trial, "local", layer.local));
    return CheckFigure(trial, "cumulative", layer.cumulative);
  }
  return Mismatch("it is not in the report");
}

absl::Status CheckLayerError(Trial& trial, const LayerErrorStep& step) {
  ABSL_ASSIGN_OR_RETURN(const Model* model, trial.model());
  ABSL_ASSIGN_OR_RETURN(const Model* int8, trial.model(kInt8));
  ABSL_ASSIGN_OR_RETURN(const Values inputs, trial.inputs());
  ABSL_ASSIGN_OR_RETURN(const Comparison comparison,
                        Compare(*model, *int8, Dataset::FromMemory({inputs})));
  if (!comparison.unmatched.empty()) {
    const UnmatchedLayer& layer = comparison.unmatched.front();
    return Mismatch(
        absl::StrCat(layer.name, " (", layer.op, "): ", layer.reason));
  }
  for (const LayerErrorStep::Layer& layer : step.layer()) {
    ABSL_RETURN_IF_ERROR(
        InContext(layer.name(), CheckLayer(trial, comparison, layer.name())));
  }
  return absl::OkStatus();
}

const bool kRegistered =
    RegisterStep(convert_fx, Role::kAction, TakeConvertFx) &&
    RegisterStep(remove_observers, Role::kCheck, CheckRemoveObservers) &&
    RegisterStep(compare_weights, Role::kCheck, CheckWeights) &&
    RegisterStep(compare_shadows, Role::kCheck, CheckShadows) &&
    RegisterStep(layer_error, Role::kCheck, CheckLayerError);

}  // namespace
}  // namespace graft::conformance
