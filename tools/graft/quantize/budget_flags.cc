#include "graft/tools/graft/quantize/budget_flags.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"

namespace graft::cli {

void BudgetFlags::AddOptions(std::vector<Option>& options) {
  metric_.AddOptions("What --budget is measured by", options);
  options.insert(
      options.end(),
      {{"--budget", &limit_,
        "Find the cheapest model with at least this sqnr, top1 or cosine; or "
        "at most this kl, or drop in accuracy",
        "X"},
       {"--min-sqnr", &min_sqnr_db_,
        "Widen layers until the output is this accurate on the search's own "
        "data",
        "DB"}});
}

absl::Status BudgetFlags::Check(bool no_verify, bool has_data) const {
  ABSL_ASSIGN_OR_RETURN(const std::optional<Metric> metric, metric_.Read());
  if (min_sqnr_db_ && (metric || limit_)) {
    return UsageError("choose one of --min-sqnr and --metric with --budget");
  }
  if (metric.has_value() != limit_.has_value()) {
    return UsageError(
        "--metric and --budget go together; `graft compare --metric` only "
        "measures");
  }
  if (!given()) return absl::OkStatus();
  if (min_sqnr_db_ && !std::isfinite(*min_sqnr_db_)) {
    return UsageError("--min-sqnr takes a finite number of decibels");
  }
  if (const absl::Status status =
          metric ? metric->CheckBudget(*limit_) : absl::OkStatus();
      !status.ok()) {
    return UsageError(status.message());
  }
  const char* flag = limit_ ? "--budget" : "--min-sqnr";
  if (no_verify) {
    return UsageError(absl::StrCat("choose one of ", flag, " and --no-verify"));
  }
  return has_data ? absl::OkStatus()
                  : UsageError(absl::StrCat(
                        flag, " needs --calibration or --validation"));
}

absl::Status BudgetFlags::AddTo(QuantizeJob& job) const {
  ABSL_ASSIGN_OR_RETURN(const std::optional<Metric> metric, metric_.Read());
  job.min_sqnr_db = min_sqnr_db_;
  if (metric && limit_) job.budget = {*metric, *limit_};
  return absl::OkStatus();
}

}  // namespace graft::cli
