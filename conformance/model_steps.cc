// What graft does for the steps of corpus.proto.

#include <fnmatch.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/conformance/trial.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/model/model_file.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/engine.h"

namespace graft::conformance {
namespace {

// An exported graph has one input for each element of a container.
absl::StatusOr<Values> TakeInputs(Trial& trial, const Model& model) {
  ABSL_ASSIGN_OR_RETURN(const c10::IValue tuple, trial.TakeValue("inputs"));
  const Values inputs = tuple.toTupleRef().elements().vec();
  return model.format() == Format::kExported ? Flatten(inputs) : inputs;
}

absl::Status LoadStep(Trial& trial) {
  ABSL_ASSIGN_OR_RETURN(const std::string path, trial.TakeFile("model"));
  ABSL_ASSIGN_OR_RETURN(Model model, LoadModel(path));
  ABSL_ASSIGN_OR_RETURN(Values inputs, TakeInputs(trial, model));
  trial.SetModel(trial.step().on(), std::move(model), std::move(inputs));
  return absl::OkStatus();
}

// What the eager module did in one call.
struct Answer {
  Values outputs;
  Values inputs_after;
};

absl::StatusOr<std::vector<Answer>> TakeAnswers(Trial& trial,
                                                const Values& inputs) {
  std::vector<Answer> answers;
  if (trial.step().has_error()) return answers;
  for (int i = 0; i < trial.step().call().times(); ++i) {
    ABSL_ASSIGN_OR_RETURN(c10::IValue outputs, trial.TakeValue("outputs"));
    ABSL_ASSIGN_OR_RETURN(c10::IValue written,
                          trial.TakeValue("written_inputs"));
    answers.push_back({{outputs}, written.isNone() ? inputs : Values{written}});
  }
  return answers;
}

template <typename Runner>
absl::Status CheckCalls(absl::string_view engine, const Runner& runner,
                        const Values& inputs, absl::Span<const Answer> answers,
                        const Tolerance& tolerance) {
  if (answers.empty()) return runner.Run(DeepCopy(inputs)).status();
  int number = 0;
  for (const Answer& answer : answers) {
    const std::string call = absl::StrCat(engine, " engine, call ", ++number);
    const Values given = DeepCopy(inputs);
    const absl::StatusOr<Values> outputs = runner.Run(given);
    if (!outputs.ok()) return InContext(call, outputs.status());
    ABSL_RETURN_IF_ERROR(
        ExpectClose(call, answer.outputs, *outputs, tolerance));
    ABSL_RETURN_IF_ERROR(ExpectClose(call + ", inputs afterwards",
                                     answer.inputs_after, given, tolerance));
  }
  return absl::OkStatus();
}

Tolerance ToleranceOf(const Call& call) {
  Tolerance tolerance;
  if (call.has_tolerance()) tolerance = {call.tolerance(), call.tolerance()};
  if (call.has_atol()) tolerance.absolute = call.atol();
  if (call.has_rtol()) tolerance.relative = call.rtol();
  return tolerance;
}

absl::Status CallStep(Trial& trial) {
  const Call& call = trial.step().call();
  ABSL_ASSIGN_OR_RETURN(const Model* model, trial.model());
  ABSL_ASSIGN_OR_RETURN(const Values inputs, call.has_inputs()
                                                 ? TakeInputs(trial, *model)
                                                 : trial.inputs());
  ABSL_ASSIGN_OR_RETURN(const auto answers, TakeAnswers(trial, inputs));
  if (call.engine() != Call::REFERENCE) {
    // The model's state must advance once, however many engines run it.
    ABSL_ASSIGN_OR_RETURN(const Model copy, model->Clone());
    ABSL_ASSIGN_OR_RETURN(
        const Engine engine,
        Engine::Create(call.engine() == Call::BOTH ? copy : *model,
                       {.method = call.method()}));
    ABSL_RETURN_IF_ERROR(
        CheckCalls("tuned", engine, inputs, answers, ToleranceOf(call)));
  }
  if (call.engine() == Call::TUNED) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(*model, call.method()));
  return CheckCalls("reference", interpreter, inputs, answers,
                    ToleranceOf(call));
}

absl::Status CountStep(Trial& trial) {
  const Count& count = trial.step().count();
  if (count.op().empty() || (!count.has_is() && count.at_least() < 1)) {
    return absl::InvalidArgumentError("a count needs operators and a number");
  }
  ABSL_ASSIGN_OR_RETURN(const Model* model, trial.model());
  ABSL_ASSIGN_OR_RETURN(const Graph* graph, model->FindMethod(count.method()));
  const auto found = absl::c_count_if(graph->AllNodes(), [&](const Node* node) {
    return node->kind() == NodeKind::kCallFunction &&
           absl::c_any_of(count.op(), [&](const std::string& pattern) {
             return fnmatch(pattern.c_str(), std::string(node->op()).c_str(),
                            0) == 0;
           });
  });
  if (count.has_is() ? found == count.is() : found >= count.at_least()) {
    return absl::OkStatus();
  }
  return Mismatch(absl::StrCat("expected ", count.has_is() ? "" : "at least ",
                               count.has_is() ? count.is() : count.at_least(),
                               " calls of ", absl::StrJoin(count.op(), ", "),
                               ", got ", found, " in\n",
                               PrintGraph(*graph, {.layers = false})));
}

// With $GRAFT_SAVED_MODELS set, the file is kept there for stock PyTorch to
// load: see tools/reload_in_pytorch.py.
std::string PathToSave(Trial& trial) {
  const char* root = std::getenv("GRAFT_SAVED_MODELS");
  if (root == nullptr) return trial.NewPath();
  const Variant& variant = trial.variant();
  const std::filesystem::path folder =
      root / std::filesystem::path(variant.concern).filename() / variant.suite /
      variant.case_name;
  std::filesystem::create_directories(folder);
  const auto current = absl::c_find_if(
      variant.steps, [&](const Step& step) { return &step == &trial.step(); });
  return folder /
         absl::StrCat(variant.point, "@", current - variant.steps.begin() + 1);
}

absl::Status SaveAndReloadStep(Trial& trial) {
  ABSL_ASSIGN_OR_RETURN(Model * model, trial.model());
  const std::string path = PathToSave(trial);
  ABSL_RETURN_IF_ERROR(SaveModel(*model, path));
  ABSL_ASSIGN_OR_RETURN(*model, LoadModel(path));
  return absl::OkStatus();
}

const bool kRegistered =
    RegisterStep(Step::kLoadFieldNumber, Role::kAction, LoadStep) &&
    RegisterStep(Step::kCallFieldNumber, Role::kCheck, CallStep) &&
    RegisterStep(Step::kCountFieldNumber, Role::kCheck, CountStep) &&
    RegisterStep(Step::kSaveAndReloadFieldNumber, Role::kAction,
                 SaveAndReloadStep);

}  // namespace
}  // namespace graft::conformance
