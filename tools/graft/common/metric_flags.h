#ifndef GRAFT_TOOLS_GRAFT_COMMON_METRIC_FLAGS_H_
#define GRAFT_TOOLS_GRAFT_COMMON_METRIC_FLAGS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/numeric_suite/metric.h"
#include "graft/tools/graft/command.h"

namespace graft::cli {

// --metric and --metric-output. Like its command, it is never moved.
class MetricFlags {
 public:
  // `help` is that of --metric.
  void AddOptions(std::string help, std::vector<Option>& options);
  // Nothing without --metric.
  absl::StatusOr<std::optional<Metric>> Read() const;

 private:
  std::string name_;
  std::string output_;
};

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_COMMON_METRIC_FLAGS_H_
