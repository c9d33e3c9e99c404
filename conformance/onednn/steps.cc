#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/conformance/onednn/steps.pb.h"
#include "graft/conformance/trial.h"
#include "graft/ir/status.h"
#include "graft/runtime/tuned/engine.h"

namespace graft::conformance {
namespace {

using BufferKind = PlanBuffer::Kind;

bool AreAliveTogether(const PlanBuffer& a, const PlanBuffer& b) {
  return a.first_step <= b.last_step && b.first_step <= a.last_step;
}

bool ShareMemory(const PlanBuffer& a, const PlanBuffer& b) {
  return a.kind == BufferKind::kArena && b.kind == BufferKind::kArena &&
         a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

absl::Status CheckMemory(const Plan& plan) {
  for (const PlanStep& step : plan.steps) {
    if (step.kind == PlanStep::Kind::kFallback) continue;
    for (const PlanTensor& output : step.outputs) {
      const BufferKind kind = plan.buffers[output.buffer].kind;
      if (kind == BufferKind::kInput || kind == BufferKind::kConstant) {
        return Mismatch(step.kernel + " writes an input or a constant");
      }
    }
  }
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (AreAliveTogether(plan.buffers[i], plan.buffers[j]) &&
          ShareMemory(plan.buffers[i], plan.buffers[j])) {
        return Mismatch(absl::StrCat("buffers ", j, " and ", i, " overlap"));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckOneChain(const Plan& plan) {
  std::set<int> converted;
  for (const PlanStep& step : plan.steps) {
    if (step.kind == PlanStep::Kind::kFallback) {
      return Mismatch("a step falls back: " + step.reason);
    }
    if (step.kind != PlanStep::Kind::kReorder) continue;
    const int from = step.inputs.front().buffer;
    const int to = step.outputs.front().buffer;
    const bool entering = plan.buffers[from].kind == BufferKind::kInput;
    const bool leaving = plan.buffers[to].kind == BufferKind::kOutput;
    if (!(entering || leaving) ||
        !converted.insert(entering ? from : to).second) {
      return Mismatch("the layout changes inside the chain");
    }
  }
  return absl::OkStatus();
}

bool Matches(const PlanCheck::Expected& expected, const PlanStep& step) {
  return absl::c_all_of(expected.op(),
                        [&](const std::string& op) {
                          return absl::c_linear_search(step.operators, op);
                        }) &&
         (!expected.has_kernel() || expected.kernel() == step.kernel) &&
         (!expected.has_in_place() || expected.in_place() == step.in_place) &&
         (!expected.has_swapped() || expected.swapped() == step.swapped);
}

absl::Status CheckSteps(const PlanCheck& check, const Plan& plan) {
  ABSL_RETURN_IF_ERROR(CheckMemory(plan));
  for (const PlanStep& step : plan.steps) {
    if (absl::StrContains(step.reason, "its region"))
      return Mismatch(step.reason);
  }
  if (check.one_chain()) {
    ABSL_RETURN_IF_ERROR(CheckOneChain(plan));
  }
  auto next = plan.steps.begin();
  int number = 0;
  for (const PlanCheck::Expected& expected : check.expect()) {
    ++number;
    next = std::find_if(next, plan.steps.end(), [&](const PlanStep& step) {
      return Matches(expected, step);
    });
    if (next == plan.steps.end()) {
      return Mismatch(
          absl::StrCat("no further step is like expectation ", number));
    }
    ++next;
  }
  return absl::OkStatus();
}

absl::Status CheckPlan(Trial& trial, const PlanCheck& check) {
  ABSL_ASSIGN_OR_RETURN(const Model* model, trial.model());
  ABSL_ASSIGN_OR_RETURN(const Values inputs, trial.inputs());
  ABSL_ASSIGN_OR_RETURN(
      const Engine engine,
      Engine::Create(*model, {.onednn = check.onednn(), .fuse = check.fuse()}));
  for (const char* call : {"first call", "second call"}) {
    ABSL_ASSIGN_OR_RETURN(const c10::IValue expected,
                          trial.TakeValue("outputs"));
    const Values given = DeepCopy(inputs);
    ABSL_ASSIGN_OR_RETURN(const Values outputs, engine.Run(given));
    ABSL_RETURN_IF_ERROR(ExpectClose(call, {expected}, outputs));
    ABSL_RETURN_IF_ERROR(ExpectClose("inputs afterwards", inputs, given, 0));
  }
  ABSL_ASSIGN_OR_RETURN(const Plan plan, engine.Describe(inputs));
  absl::Status status = CheckSteps(check, plan);
  if (status.ok()) return status;
  return Mismatch(absl::StrCat(status.message(), " in\n", plan.ToString()));
}

const bool kRegistered = RegisterStep(plan, Role::kCheck, CheckPlan);

}  // namespace
}  // namespace graft::conformance
