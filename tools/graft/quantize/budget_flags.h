#ifndef GRAFT_TOOLS_GRAFT_QUANTIZE_BUDGET_FLAGS_H_
#define GRAFT_TOOLS_GRAFT_QUANTIZE_BUDGET_FLAGS_H_

#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/common/metric_flags.h"
#include "graft/workflows/quantize.h"

namespace graft::cli {

// --metric with --budget, or --min-sqnr. Like its command, it is never moved.
class BudgetFlags {
 public:
  void AddOptions(std::vector<Option>& options);

  bool given() const { return limit_ || min_sqnr_db_; }
  // Fails unless the flags go together, and with the two other facts.
  absl::Status Check(bool no_verify, bool has_data) const;
  absl::Status AddTo(QuantizeJob& job) const;

 private:
  MetricFlags metric_;
  std::optional<double> limit_;
  std::optional<double> min_sqnr_db_;
};

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_QUANTIZE_BUDGET_FLAGS_H_
