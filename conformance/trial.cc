#include "graft/conformance/trial.h"

#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "google/protobuf/descriptor.h"
#include "graft/conformance/datum.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "gtest/gtest.h"

namespace graft::conformance {
namespace {

using ::google::protobuf::FieldDescriptor;

struct Handler {
  Role role;
  std::function<absl::Status(Trial&)> take;
};

// By the number of Step's field.
std::map<int, Handler>& Handlers() {
  static absl::NoDestructor<std::map<int, Handler>> handlers;
  return *handlers;
}

absl::StatusOr<const FieldDescriptor*> ActionOf(const Step& step) {
  std::vector<const FieldDescriptor*> fields;
  Step::GetReflection()->ListFields(step, &fields);
  std::erase_if(fields, [](const FieldDescriptor* field) {
    return !field->is_extension() && field->containing_oneof() == nullptr;
  });
  if (fields.size() != 1 || !Handlers().contains(fields.front()->number())) {
    return absl::InvalidArgumentError(
        "each step needs exactly one action, and a registered one");
  }
  return fields.front();
}

}  // namespace

absl::Status Trial::Run(const Variant& variant) {
  ABSL_ASSIGN_OR_RETURN(const Recording recording, ReadRecording(variant));
  return Run(variant, recording);
}

absl::Status Trial::Run(const Variant& variant, const Recording& recording) {
  Trial trial(variant, recording);
  bool checked = false;
  int number = 0;
  for (const Step& step : variant.steps) {
    ABSL_ASSIGN_OR_RETURN(const FieldDescriptor* action, ActionOf(step));
    const Handler& handler = Handlers().at(action->number());
    checked |= step.has_error() || handler.role == Role::kCheck;
    ABSL_RETURN_IF_ERROR(
        InContext(absl::StrCat("step ", ++number, " (", action->name(), ")"),
                  trial.TakeStep(step, handler.take)));
  }
  if (checked) return absl::OkStatus();
  return absl::InvalidArgumentError("the case has no expected outcome");
}

Trial::Trial(const Variant& variant, const Recording& recording)
    : variant_(variant) {
  for (const NamedDatum& observation : recording.observation()) {
    observations_[observation.name()].push_back(&observation.datum());
  }
}

Trial::~Trial() {
  for (const std::string& path : paths_) std::remove(path.c_str());
}

absl::Status Trial::TakeStep(const Step& step,
                             const std::function<absl::Status(Trial&)>& take) {
  step_ = &step;
  absl::Status status = CatchExceptions([&] { return take(*this); });
  if (!step.has_error()) return status;
  if (!status.ok() &&
      absl::StatusCodeToString(status.code()) == step.error().code() &&
      absl::StrContains(status.message(), step.error().message())) {
    return absl::OkStatus();
  }
  return Mismatch(absl::StrCat("expected ", step.error().code(), " with \"",
                               step.error().message(), "\", got ",
                               status.ToString()));
}

absl::StatusOr<Model*> Trial::model(absl::string_view name) {
  ABSL_RETURN_IF_ERROR(inputs(name).status());
  return &models_.find(name)->second.model;
}

absl::StatusOr<Values> Trial::inputs(absl::string_view name) const {
  const auto found = models_.find(name);
  if (found != models_.end()) return found->second.inputs;
  return absl::NotFoundError(
      absl::StrCat("no step has loaded the model \"", name, "\""));
}

void Trial::SetModel(absl::string_view name, Model model, Values inputs) {
  models_.insert_or_assign(std::string(name),
                           Loaded{std::move(model), std::move(inputs)});
}

absl::StatusOr<const Datum*> Trial::Take(absl::string_view name) {
  const auto found = observations_.find(name);
  if (found == observations_.end() || found->second.empty()) {
    return absl::NotFoundError(absl::StrCat("the golden file has no further \"",
                                            name, "\"; run regen_goldens"));
  }
  const Datum* datum = found->second.front();
  found->second.pop_front();
  return datum;
}

absl::StatusOr<c10::IValue> Trial::TakeValue(absl::string_view name) {
  ABSL_ASSIGN_OR_RETURN(const Datum* datum, Take(name));
  return FromDatum(*datum);
}

absl::StatusOr<std::string> Trial::TakeFile(absl::string_view name) {
  ABSL_ASSIGN_OR_RETURN(const Datum* datum, Take(name));
  std::string path = NewPath();
  std::ofstream file(path, std::ios::binary);
  if (file << datum->file() << std::flush) return path;
  return absl::UnavailableError(absl::StrCat("cannot write ", path));
}

std::string Trial::NewPath() {
  static int count = 0;
  return paths_.emplace_back(
      absl::StrCat(testing::TempDir(), "corpus_", getpid(), "_", ++count));
}

bool RegisterStep(int field_number, Role role,
                  std::function<absl::Status(Trial&)> take) {
  Handlers()[field_number] = {role, std::move(take)};
  return true;
}

absl::Status ExpectClose(absl::string_view what, const Values& expected,
                         const Values& actual, const Tolerance& tolerance) {
  const Agreement agreement =
      CompareElements(Flatten(expected), Flatten(actual), tolerance);
  if (agreement.ok()) return absl::OkStatus();
  return Mismatch(absl::StrCat(what, ": ", agreement.mismatch));
}

absl::Status ExpectClose(absl::string_view what, const Values& expected,
                         const Values& actual, double tolerance) {
  return ExpectClose(what, expected, actual, {tolerance, tolerance});
}

}  // namespace graft::conformance
