#include "graft/bindings/python/native/outcome.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graft/bindings/python/native/unlocked.h"
#include "graft/bindings/python/native/values.h"
#include "graft/tools/graft/terminal.h"

namespace graft::python {

using Json = nlohmann::ordered_json;

void Outcome::AddWarnings(absl::Span<const std::string> more) {
  warnings.insert(warnings.end(), more.begin(), more.end());
}

void Outcome::AddSwitch(const std::map<std::string, int>& switched) {
  Json& counts = json["switched"];
  if (counts.is_null()) counts = Json::object();
  for (const auto& [rule, calls] : switched) {
    counts[rule] = counts.value(rule, 0) + calls;
  }
  if (switched.empty()) return;
  warnings.push_back(absl::StrCat(
      "switched the model to eval mode (",
      absl::StrJoin(switched, ", ", absl::PairFormatter(": ")), ")"));
}

void Outcome::AddCounts(const char* field,
                        const std::map<std::string, int>& counts) {
  json[field] = counts;
  std::vector<std::vector<std::string>> rows = {{"times", "rule"}};
  for (const auto& [rule, times] : counts) {
    rows.push_back({absl::StrCat(times), rule});
  }
  text += counts.empty() ? "no rule fired\n" : cli::FormatTable(rows);
}

void Outcome::AddRefusals(const char* field,
                          absl::Span<const Refusal> refusals) {
  Json& list = json[field] = Json::array();
  for (const auto& [rule, layer, reason] : refusals) {
    list.push_back({{"rule", rule}, {"layer", layer}, {"reason", reason}});
  }
  if (refusals.empty()) return;
  absl::StrAppend(&text, refusals.size(), " left alone; `", field,
                  "` says why\n");
}

void Outcome::AddAgreement(const std::optional<Agreement>& agreement) {
  json["max_abs_error"] = agreement ? Json(agreement->max_abs_error) : Json();
  if (!agreement) return;
  absl::StrAppendFormat(&text, "largest difference from the original: %.3g\n",
                        agreement->max_abs_error);
}

py::dict RunJob(absl::FunctionRef<absl::Status(Outcome&)> job) {
  Outcome outcome;
  Unlocked([&] { return job(outcome); });
  py::list warnings;
  for (const std::string& warning : outcome.warnings) {
    warnings.append(ToText(warning));
  }
  py::list models;
  for (Model& model : outcome.models) models.append(py::cast(std::move(model)));
  return py::dict(
      py::arg("json") =
          outcome.json.dump(-1, ' ', false, Json::error_handler_t::replace),
      py::arg("text") = ToText(outcome.text),
      py::arg("html") = ToText(outcome.html), py::arg("warnings") = warnings,
      py::arg("missed") = ToText(outcome.missed), py::arg("models") = models);
}

}  // namespace graft::python
