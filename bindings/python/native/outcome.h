#ifndef GRAFT_BINDINGS_PYTHON_NATIVE_OUTCOME_H_
#define GRAFT_BINDINGS_PYTHON_NATIVE_OUTCOME_H_

#include <pybind11/pybind11.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "graft/model/model.h"
#include "graft/rewriter/report.h"
#include "graft/runtime/agreement.h"
#include "nlohmann/json.hpp"

namespace graft::python {

inline constexpr char kUnchecked[] =
    "the result is unchecked; pass --inputs to check it";

// What a job has to say. `json` has the fields of the command's --json.
struct Outcome {
  void AddWarnings(absl::Span<const std::string> more);
  void AddSwitch(const std::map<std::string, int>& switched);
  // These add a field, and its lines of text.
  void AddCounts(const char* field, const std::map<std::string, int>& counts);
  void AddRefusals(const char* field, absl::Span<const Refusal> refusals);
  void AddAgreement(const std::optional<Agreement>& agreement);

  nlohmann::ordered_json json = nlohmann::ordered_json::object();
  std::string text;
  std::string html;  // A whole page, if the job has one.
  std::vector<std::string> warnings;
  std::string missed;  // The check that failed, if one did.
  std::vector<Model> models;
};

// Runs `job` as Unlocked() does, and returns the outcome as a dict.
pybind11::dict RunJob(absl::FunctionRef<absl::Status(Outcome&)> job);

}  // namespace graft::python

#endif  // GRAFT_BINDINGS_PYTHON_NATIVE_OUTCOME_H_
