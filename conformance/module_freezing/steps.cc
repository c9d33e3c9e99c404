// What graft does for the steps of steps.proto.

#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/serialization/import.h>

#include <optional>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/conformance/module_freezing/steps.pb.h"
#include "graft/conformance/trial.h"
#include "graft/freezing/module/freeze_module.h"
#include "graft/freezing/module/optimize_module.h"
#include "graft/ir/status.h"
#include "graft/ir/verifier.h"
#include "graft/model/exceptions.h"
#include "graft/model/model_file.h"
#include "graft/model/torchscript/class_factory.h"
#include "graft/model/torchscript/module_state.h"
#include "graft/model/torchscript/script_effects.h"
#include "graft/model/torchscript/script_module.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/engine.h"

namespace graft::conformance {
namespace {

struct Modules {
  jit::Module source;
  jit::Module frozen;
};

jit::Module& ModuleOf(Trial& trial, bool source) {
  Modules& modules = trial.State<Modules>();
  return source ? modules.source : modules.frozen;
}

// The module that has the last name of `path`, and that name.
std::pair<jit::Module, std::string> Locate(const jit::Module& module,
                                           const std::string& path) {
  auto found = FindOwner(module._ivalue(), path);
  TORCH_CHECK(found, "a module on the way to ", path, " is missing");
  return {jit::Module(found->first), found->second};
}

std::string CodeAndState(const jit::Module& module) {
  return module.dump_to_str(true, true, true);
}

absl::Status Script(Trial& trial, const ScriptStep&) {
  ABSL_ASSIGN_OR_RETURN(const std::string path, trial.TakeFile("module"));
  ModuleOf(trial, true) = jit::load(path);
  return absl::OkStatus();
}

absl::Status FreezeSource(Trial& trial, const FreezeModuleStep& step) {
  const jit::Module& source = ModuleOf(trial, true);
  const std::string before = CodeAndState(source);
  const Storage storage = step.share() ? Storage::kShare : Storage::kCopy;
  const std::vector<std::string> preserve(step.preserve().begin(),
                                          step.preserve().end());
  absl::StatusOr<jit::Module> frozen =
      step.fold() ? Freeze(source, {.preserve = preserve}, storage)
                  : FreezeModule(source, {preserve, step.preserve_parameters(),
                                          storage});
  if (CodeAndState(source) != before) {
    return Mismatch("freezing changed the source");
  }
  ABSL_ASSIGN_OR_RETURN(ModuleOf(trial, false), std::move(frozen));
  return absl::OkStatus();
}

// The calls that a step makes, and what each must return.
struct Calls {
  template <typename Run>
  absl::Status Check(absl::string_view what, Run run) const {
    for (const c10::IValue& answer : answers) {
      const absl::StatusOr<Values> outputs = run(DeepCopy(inputs));
      if (!outputs.ok()) return InContext(what, outputs.status());
      ABSL_RETURN_IF_ERROR(ExpectClose(what, {answer}, *outputs));
    }
    return absl::OkStatus();
  }

  absl::Status CheckModule(absl::string_view what,
                           const jit::Module& module) const {
    return Check(what, [&](Values given) {
      return CatchExceptions([&]() -> absl::StatusOr<Values> {
        const at::NoGradGuard no_grad;
        return Values{module.get_method(method)(std::move(given))};
      });
    });
  }

  std::string method;
  Values inputs;
  Values answers;
};

absl::Status CheckAsModel(Trial& trial, const jit::Module& module,
                          const Calls& calls) {
  ABSL_ASSIGN_OR_RETURN(const Model model, ModelFromModule(module));
  for (const Method& method : model.methods()) {
    ABSL_RETURN_IF_ERROR(Verify(method.graph));
  }
  const std::string path = trial.NewPath();
  ABSL_RETURN_IF_ERROR(SaveModel(model, path));
  ABSL_RETURN_IF_ERROR(calls.CheckModule("saved", jit::load(path)));
  ABSL_ASSIGN_OR_RETURN(const jit::Module written, ModuleFromModel(model));
  ABSL_RETURN_IF_ERROR(calls.CheckModule("written back", written));

  ABSL_ASSIGN_OR_RETURN(const Model copy, model.Clone());
  ABSL_ASSIGN_OR_RETURN(const Engine engine,
                        Engine::Create(copy, {.method = calls.method}));
  ABSL_RETURN_IF_ERROR(calls.Check(
      "tuned", [&](Values given) { return engine.Run(std::move(given)); }));
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(model, calls.method));
  return calls.Check("interpreted", [&](Values given) {
    return interpreter.Run(std::move(given));
  });
}

absl::Status Invoke(Trial& trial, const InvokeStep& step) {
  const auto [module, method] =
      Locate(ModuleOf(trial, step.source()), step.method());
  ABSL_ASSIGN_OR_RETURN(const c10::IValue inputs, trial.TakeValue("inputs"));
  Calls calls = {method, Contents(inputs), {}};
  for (int i = 0; i < step.times(); ++i) {
    ABSL_ASSIGN_OR_RETURN(calls.answers.emplace_back(),
                          trial.TakeValue("outputs"));
  }
  ABSL_RETURN_IF_ERROR(CheckAsModel(trial, module, calls));
  return calls.CheckModule("module", module);
}

absl::Status CheckMembers(Trial& trial, const MembersStep& step) {
  for (const bool expected : {true, false}) {
    for (const std::string& path : expected ? step.has() : step.lacks()) {
      const auto [owner, name] = Locate(ModuleOf(trial, false), path);
      ABSL_RETURN_IF_ERROR(ExpectEqual(
          "has " + path, expected,
          owner.hasattr(name) || owner.find_method(name).has_value()));
    }
  }
  return absl::OkStatus();
}

absl::Status Edit(Trial& trial, const EditStep& step) {
  auto [owner, name] = Locate(ModuleOf(trial, step.source()), step.attribute());
  if (step.has_assign()) {
    ABSL_ASSIGN_OR_RETURN(c10::IValue value, trial.TakeValue("value"));
    owner.setattr(name, std::move(value));
    return absl::OkStatus();
  }
  c10::IValue part = owner.attr(name);
  for (const int index : step.index()) {
    part = part.isTensor() ? part.toTensor()[index] : Contents(part).at(index);
  }
  part.toTensor().detach().add_(step.add());
  return absl::OkStatus();
}

absl::Status CheckHolds(Trial& trial, const HoldsStep& step) {
  const auto [owner, name] =
      Locate(ModuleOf(trial, step.source()), step.attribute());
  const c10::IValue held = owner.attr(name);
  ABSL_ASSIGN_OR_RETURN(const c10::IValue value, trial.TakeValue("value"));
  ABSL_ASSIGN_OR_RETURN(const c10::IValue learns,
                        trial.TakeValue("requires_grad"));
  ABSL_RETURN_IF_ERROR(
      ExpectEqual("requires_grad", learns.toBool(),
                  held.isTensor() && held.toTensor().requires_grad()));
  return ExpectClose(name, {value}, {held});
}

bool IsNonHoldingObject(const jit::Node& constant) {
  const std::optional<c10::IValue> value = jit::toIValue(constant.output());
  return value && value->isObject() &&
         value->toObjectRef().is_weak_compilation_ref();
}

absl::Status CheckNodes(Trial& trial, const NodesStep& step) {
  jit::Graph& graph =
      BodyOf(ModuleOf(trial, false).get_method(step.method()).function());
  bool found = false;
  ForEachNode(*graph.block(), [&](jit::Node& node) {
    found |= node.kind().toQualString() == step.kind() &&
             (!step.has_name() || node.s(c10::attr::name) == step.name()) &&
             (!step.non_holding() || IsNonHoldingObject(node));
  });
  if (found != step.none()) return absl::OkStatus();
  return Mismatch(absl::StrCat(found ? "unexpected " : "no ", step.kind(),
                               " in\n", graph.toString(false)));
}

absl::Status ReloadFrozen(Trial& trial, const ReloadFrozenStep&) {
  std::stringstream bytes;
  ModuleOf(trial, false).save(bytes);
  ModuleOf(trial, false) = jit::load(bytes);
  return absl::OkStatus();
}

// Only the recorder has anything to check.
absl::Status Unscriptable(Trial&, const UnscriptableStep&) {
  return absl::OkStatus();
}

const bool kRegistered =
    RegisterStep(script, Role::kAction, Script) &&
    RegisterStep(freeze_module, Role::kAction, FreezeSource) &&
    RegisterStep(invoke, Role::kCheck, Invoke) &&
    RegisterStep(members, Role::kCheck, CheckMembers) &&
    RegisterStep(edit, Role::kAction, Edit) &&
    RegisterStep(holds, Role::kCheck, CheckHolds) &&
    RegisterStep(nodes, Role::kCheck, CheckNodes) &&
    RegisterStep(reload_frozen, Role::kAction, ReloadFrozen) &&
    RegisterStep(unscriptable, Role::kAction, Unscriptable);

}  // namespace
}  // namespace graft::conformance
