// graft calibrate

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "graft/ir/status.h"
#include "graft/quantizer/statistics.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/common/switched.h"
#include "graft/tools/graft/quantize/progress_log.h"
#include "graft/tools/graft/quantize/subject.h"
#include "graft/tools/graft/quantize/summary.h"
#include "graft/tools/graft/terminal.h"
#include "graft/workflows/quantize.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

class CalibrateCommand : public Command {
 public:
  Description Describe() override {
    std::vector<Option> options = subject_.Options(/*needs_calibration=*/true);
    options.push_back(Writes(Content::kStatistics,
                             {"-o,--output", &output_path_,
                              "Where to save the statistics", "FILE", true}));
    return {"calibrate",
            "Record a model's ranges on one shard of data, for `graft quantize "
            "--statistics`",
            "graft calibrate model.pt2 --calibration shard1/ -o shard1.stats",
            options};
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(QuantizeJob job, subject_.Load());
    ProgressBar bar;
    job.progress = WithLog(bar.AsProgress(), /*every_stage=*/false);
    const absl::StatusOr<CalibrateReport> report =
        CalibrateModel(subject_.model(), job);
    bar.Wipe();
    ABSL_RETURN_IF_ERROR(InContext(subject_.path(), report.status()));
    ReportSwitch(subject_.path(), report->switched, output);
    for (const std::string& warning : report->warnings) Warn(warning);
    const Statistics& statistics = report->statistics;
    ABSL_RETURN_IF_ERROR(SaveStatistics(statistics, output_path_));
    output.json["calls"] = statistics.calls();
    output.json["tensors"] = statistics.tensors_size();
    output.text = absl::StrFormat(
        "Observed %d tensors in %s.\nWrote %s\n", statistics.tensors_size(),
        CountOfCalls(statistics.calls()), Printable(output_path_));
    return absl::OkStatus();
  }

 private:
  Subject subject_;
  std::string output_path_;
};

const bool kRegistered = RegisterCommand(std::make_unique<CalibrateCommand>());

}  // namespace
}  // namespace graft::cli
