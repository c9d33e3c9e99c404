#include "graft/tools/graft/common/metric_flags.h"

#include <utility>

namespace graft::cli {

void MetricFlags::AddOptions(std::string help, std::vector<Option>& options) {
  options.push_back({.names = "--metric",
                     .target = &name_,
                     .help = std::move(help),
                     .choices = Metric::Names()});
  options.push_back({"--metric-output", &output_,
                     "The output that the metric judges, by name or position",
                     "NAME"});
}

absl::StatusOr<std::optional<Metric>> MetricFlags::Read() const {
  std::optional<Metric> metric = Metric::Named(name_);
  if (metric) {
    metric->output = output_;
  } else if (!output_.empty()) {
    return UsageError("--metric-output needs --metric");
  }
  return metric;
}

}  // namespace graft::cli
