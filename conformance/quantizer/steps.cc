#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/conformance/quantizer/steps.pb.h"
#include "graft/conformance/trial.h"
#include "graft/ir/status.h"
#include "graft/numeric_suite/output_error.h"
#include "graft/quantizer/observers.h"
#include "graft/quantizer/quantize.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/engine.h"

namespace graft::conformance {
namespace {

// Float32 arithmetic alone stays above this.
constexpr double kUnroundedSqnrDb = 110;

absl::Status ExpectParameters(Trial& trial, const TensorStatistics& seen,
                              const proto::Settings::Activations& settings) {
  ABSL_ASSIGN_OR_RETURN(const Datum* golden, trial.Take("parameters"));
  const double scale = golden->list().items(0).real();
  const GridParameters fitted =
      FitGrid(ObservedRange(seen, settings), ActivationGrid(settings));
  if (!(std::abs(fitted.scale - scale) <= 1e-6 * scale)) {
    return Mismatch(
        absl::StrCat("scale: expected ", scale, ", got ", fitted.scale));
  }
  return ExpectEqual("zero point", std::llrint(golden->list().items(1).real()),
                     fitted.zero_point);
}

absl::Status CheckObserver(Trial& trial, const ObserverStep& step) {
  ABSL_ASSIGN_OR_RETURN(const c10::IValue batches, trial.TakeValue("batches"));
  TensorStatistics seen;
  for (const c10::IValue& batch : Flatten({batches})) {
    const at::Tensor& values = batch.toTensor();
    Observe(absl::MakeConstSpan(values.const_data_ptr<float>(), values.numel()),
            seen);
  }
  ABSL_ASSIGN_OR_RETURN(
      const Recipe recipe,
      ParseRecipe(absl::StrCat(
          "defaults { activations { observer: ", step.observer(), " } }")));
  proto::Settings::Activations settings = recipe.defaults().activations();
  for (const bool symmetric : {false, true}) {
    for (const bool seven_bits : {false, true}) {
      settings.set_symmetric(symmetric);
      settings.set_reduce_range(seven_bits);
      ABSL_RETURN_IF_ERROR(ExpectParameters(trial, seen, settings));
    }
  }
  return absl::OkStatus();
}

absl::Status TakeQuantize(Trial& trial, const QuantizeModelStep& step) {
  ABSL_ASSIGN_OR_RETURN(Model * model, trial.model());
  ABSL_ASSIGN_OR_RETURN(const Values inputs, trial.inputs());
  ABSL_ASSIGN_OR_RETURN(const Recipe recipe, ParseRecipe(step.recipe()));
  ABSL_ASSIGN_OR_RETURN(
      QuantizedModel result,
      Quantize(*model, Dataset::FromMemory({inputs}), recipe));
  *model = std::move(result.model);
  if (step.quantized().empty()) return absl::OkStatus();
  return ExpectEqual("quantized layers", absl::StrJoin(step.quantized(), " "),
                     absl::StrJoin(result.quantized(), " "));
}

template <typename Runner>
absl::Status ExpectSqnr(Trial& trial, const c10::IValue& expected,
                        double at_least) {
  ABSL_ASSIGN_OR_RETURN(const Model* model, trial.model());
  ABSL_ASSIGN_OR_RETURN(const Values inputs, trial.inputs());
  ABSL_ASSIGN_OR_RETURN(const Runner runner, Runner::Create(*model));
  ABSL_ASSIGN_OR_RETURN(const Values outputs, runner.Run(DeepCopy(inputs)));
  OutputErrorAccumulator error;
  ABSL_RETURN_IF_ERROR(error.Add({expected}, outputs));
  const double sqnr_db = error.error().sqnr_db;
  if (sqnr_db >= at_least && sqnr_db < kUnroundedSqnrDb) {
    return absl::OkStatus();
  }
  return Mismatch(absl::StrCat("the output is at ", sqnr_db, " dB"));
}

absl::Status CheckSqnr(Trial& trial, const OutputSqnrStep& step) {
  ABSL_ASSIGN_OR_RETURN(const c10::IValue expected, trial.TakeValue("output"));
  ABSL_RETURN_IF_ERROR(
      ExpectSqnr<Interpreter>(trial, expected, step.at_least()));
  return InContext("tuned engine",
                   ExpectSqnr<Engine>(trial, expected, step.at_least()));
}

class WeightWatcher : public Watcher {
 public:
  absl::Status Before(const Node& node,
                      absl::Span<const c10::IValue> operands) override {
    if (node.op() == "aten.linear") weights.push_back(operands[1]);
    return absl::OkStatus();
  }

  Values weights;
};

absl::Status CheckWeight(Trial& trial, const RoundedWeightStep& /*step*/) {
  ABSL_ASSIGN_OR_RETURN(const c10::IValue expected, trial.TakeValue("weight"));
  ABSL_ASSIGN_OR_RETURN(const Model* model, trial.model());
  ABSL_ASSIGN_OR_RETURN(const Values inputs, trial.inputs());
  ABSL_ASSIGN_OR_RETURN(const Interpreter runner, Interpreter::Create(*model));
  WeightWatcher watcher;
  ABSL_RETURN_IF_ERROR(runner.Run(inputs, &watcher).status());
  return ExpectClose("weight", {expected}, watcher.weights, 1e-6);
}

const bool kRegistered =
    RegisterStep(observer, Role::kCheck, CheckObserver) &&
    RegisterStep(quantize_model, Role::kAction, TakeQuantize) &&
    RegisterStep(output_sqnr, Role::kCheck, CheckSqnr) &&
    RegisterStep(rounded_weight, Role::kCheck, CheckWeight);

}  // namespace
}  // namespace graft::conformance
