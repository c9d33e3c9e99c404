#include <ATen/CPUGeneratorImpl.h>
#include <torch/csrc/jit/api/module.h>

#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/conformance/mode/steps.pb.h"
#include "graft/conformance/trial.h"
#include "graft/freezing/mode/model_mode.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/model_file.h"
#include "graft/model/torchscript/script_module.h"
#include "graft/runtime/interpreter.h"

namespace graft::conformance {
namespace {

absl::Status SwitchMode(Trial& trial, const ModeStep& step) {
  ABSL_ASSIGN_OR_RETURN(Model * model, trial.model());
  ABSL_ASSIGN_OR_RETURN(
      const ModeReport report,
      SetMode(step.train() ? Mode::kTrain : Mode::kEval, *model,
              {.keep = {step.keep().begin(), step.keep().end()},
               .ask = step.ask()}));
  int index = 0;
  for (const Refusal& warning : report.warnings) {
    const std::string text = absl::StrCat(warning.layer, ": ", warning.reason);
    if (index >= step.warning_size() ||
        !absl::StrContains(text, step.warning(index))) {
      return Mismatch("unexpected warning: " + text);
    }
    ++index;
  }
  return ExpectEqual("warnings", step.warning_size(), index);
}

absl::Status CheckBuffer(const Model& model, const std::string& name,
                         const c10::IValue& expected) {
  if (model.format() == Format::kTorchScript) {
    ABSL_ASSIGN_OR_RETURN(const torch::jit::Module module,
                          ModuleFromModel(model));
    for (const auto& buffer : module.named_buffers()) {
      if (buffer.name != name) continue;
      return ExpectClose(name, {expected}, {buffer.value});
    }
  }
  for (const Node* node : model.graph().NodesWithTarget(name)) {
    if (const c10::IValue* actual = AttributeValue(*node->result())) {
      return ExpectClose(name, {expected}, {*actual});
    }
  }
  return Mismatch("the model has no " + name);
}

absl::Status CallSeeded(Trial& trial, const SeededCallStep&) {
  ABSL_ASSIGN_OR_RETURN(const Model* model, trial.model());
  ABSL_ASSIGN_OR_RETURN(const Values inputs, trial.inputs());
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(*model));
  for (const int seed : {1, 2}) {
    at::Generator generator = at::detail::getDefaultCPUGenerator();
    generator.set_current_seed(seed);
    ABSL_ASSIGN_OR_RETURN(const c10::IValue expected,
                          trial.TakeValue("outputs"));
    ABSL_ASSIGN_OR_RETURN(const Values actual,
                          interpreter.Run(DeepCopy(inputs)));
    ABSL_RETURN_IF_ERROR(ExpectClose("results", {expected}, actual));
  }
  ABSL_ASSIGN_OR_RETURN(const c10::IValue buffers, trial.TakeValue("buffers"));
  for (const auto& buffer : buffers.toGenericDict()) {
    const std::string& name = buffer.key().toStringRef();
    ABSL_RETURN_IF_ERROR(CheckBuffer(*model, name, buffer.value()));
  }
  return absl::OkStatus();
}

absl::Status CheckArgument(Trial& trial, const ArgumentStep& step) {
  ABSL_ASSIGN_OR_RETURN(const Model* model, trial.model());
  std::vector<std::string> found;
  for (const Node* node : model->graph().AllNodes()) {
    if (node->op() == step.op())
      found.push_back(node->arg(step.name()).ToString());
  }
  ABSL_RETURN_IF_ERROR(ExpectEqual(step.op(), 1, std::ssize(found)));
  return ExpectEqual(step.name(), step.is(), found.front());
}

// The calls, with their literals but without the names of values.
std::string Outline(const Graph& graph) {
  std::string outline = "\n";
  for (const Node* node : graph.AllNodes()) {
    if (node->kind() != NodeKind::kCallFunction) continue;
    const Argument arguments =
        Argument::List(node->args().begin(), node->args().end());
    absl::StrAppend(
        &outline, node->target(),
        arguments.MapValues([](Value*) { return Argument("_"); }).ToString(),
        "\n");
  }
  return outline;
}

absl::Status CheckLikeExport(Trial& trial, const LikeExportStep&) {
  ABSL_ASSIGN_OR_RETURN(const Model* model, trial.model());
  ABSL_ASSIGN_OR_RETURN(const std::string path, trial.TakeFile("export"));
  ABSL_ASSIGN_OR_RETURN(const Model fresh, LoadModel(path));
  return ExpectEqual("calls", Outline(fresh.graph()), Outline(model->graph()));
}

const bool kRegistered =
    RegisterStep(mode, Role::kCheck, SwitchMode) &&
    RegisterStep(seeded_call, Role::kCheck, CallSeeded) &&
    RegisterStep(argument, Role::kCheck, CheckArgument) &&
    RegisterStep(like_export, Role::kCheck, CheckLikeExport);

}  // namespace
}  // namespace graft::conformance
