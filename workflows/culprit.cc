#include "graft/workflows/culprit.h"

#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graft/ir/abridge.h"

namespace graft {
namespace {

Agreement Verdict(const absl::StatusOr<Agreement>& check) {
  if (check.ok()) return *check;
  return {.mismatch =
              absl::StrCat("the model fails: ", check.status().message())};
}

}  // namespace

std::string Culprit::ToString() const {
  if (number == 0) return "what was done before the first rewrite";
  return absl::StrCat("rule ", Abridged(rule), layer.empty() ? "" : " at ",
                      Abridged(layer), " (rewrite ", number, " of ", rewrites,
                      ")");
}

Culprit FindCulprit(
    const RewriteLog& log, const absl::StatusOr<Agreement>& failure,
    absl::FunctionRef<absl::StatusOr<Agreement>(RewriteLog& shorter)> replay,
    const Progress& progress) {
  const size_t rewrites = log.entries().size();
  Culprit culprit = {
      .number = rewrites, .rewrites = rewrites, .with = Verdict(failure)};
  // Even no rewrite at all may be too many: a job has other steps.
  for (size_t lowest = 0, step = 0; lowest < culprit.number; ++step) {
    ProgressOf(progress, "bisecting")(step, std::bit_width(rewrites));
    const size_t count = (lowest + culprit.number) / 2;
    RewriteLog shorter(count);
    Agreement agreement = Verdict(replay(shorter));
    if (agreement.ok()) {
      lowest = count + 1;
      culprit.error_before = agreement.max_abs_error;
    } else {
      culprit.number = count;
      culprit.with = std::move(agreement);
    }
  }
  if (culprit.number > 0) {
    const RewriteLog::Entry& entry = log.entries()[culprit.number - 1];
    culprit.rule = entry.rule;
    culprit.layer = entry.layer;
  }
  return culprit;
}

}  // namespace graft
