#include "graft/tools/graft/check/summary.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "graft/tools/graft/rules/shared.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

const char* KindName(Counterexample::Kind kind) {
  switch (kind) {
    case Counterexample::Kind::kFailure:
      return "failure";
    case Counterexample::Kind::kWrites:
      return "writes";
    case Counterexample::Kind::kDType:
      return "dtype";
    case Counterexample::Kind::kShape:
      return "shape";
    case Counterexample::Kind::kAliasing:
      return "aliasing";
    case Counterexample::Kind::kValues:
      break;
  }
  return "values";
}

}  // namespace

nlohmann::ordered_json ToJson(const CheckReport& report) {
  nlohmann::ordered_json json = {{"name", report.rule},
                                 {"holds", report.holds()},
                                 {"counterexample", nullptr}};
  if (const auto& found = report.counterexample) {
    json["counterexample"] = found->python;
    json["kind"] = KindName(found->kind);
    json["difference"] = found->difference;
  }
  if (!report.untested.empty()) json["untested"] = report.untested;
  json["assumes"] = report.assumes;
  json["tried"] = {{"trials", report.tried.trials},
                   {"forms", report.tried.forms},
                   {"ranks", report.tried.ranks},
                   {"dtypes", report.tried.dtypes},
                   {"kinds", report.tried.kinds}};
  json["notes"] = report.notes;
  return json;
}

std::string ToText(const CheckReport& report) {
  std::string text = Printable(report.rule) + ": ";
  const std::string trials = Counted(report.tried.trials, "trial", "trials");
  if (!report.untested.empty()) {
    return absl::StrCat(text, "not tested: ", Printable(report.untested), "\n");
  }
  if (const auto& found = report.counterexample) {
    return absl::StrCat(text, "refuted after ", trials, ": ",
                        Printable(found->difference), "\n\n", found->python,
                        "\n");
  }
  const CheckCoverage& tried = report.tried;
  absl::StrAppend(&text, "no difference in ", trials, " of ",
                  Counted(tried.forms, "form", "forms"), "\n");
  if (!report.assumes.empty()) {
    absl::StrAppend(&text, "  assuming: ",
                    Printable(absl::StrJoin(report.assumes, ", ")), "\n");
  }
  absl::StrAppend(
      &text, "  ranks: ", absl::StrJoin(tried.ranks, ", "),
      "\n  dtypes: ", absl::StrJoin(tried.dtypes, ", "), "\n  trials with: ",
      absl::StrReplaceAll(
          absl::StrJoin(tried.kinds, ", ", absl::PairFormatter(" ")),
          {{"_", " "}}),
      "\n");
  for (const std::string& note : report.notes) {
    absl::StrAppend(&text, "  note: ", Printable(note), "\n");
  }
  return text;
}

}  // namespace graft::cli
