// graft reduce: the smallest model that still shows a fault.

#include "graft/workflows/reduce/reduce.h"

#include <csignal>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/tools/graft/models/model_call.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

constexpr size_t kMostCallsShown = 20;

volatile std::sig_atomic_t interrupted = 0;

// Lets the job end its processes and remove its files.
void CatchInterruptions() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // Under nohup, say, one is ignored.
    if (std::signal(number, [](int) { interrupted = 1; }) == SIG_IGN) {
      std::signal(number, SIG_IGN);
    }
  }
}

class ReduceCommand final : public Command {
 public:
  Description Describe() override {
    return {
        "reduce", "Shrink a model for as long as it still shows a fault",
        "graft reduce model.pt2 --while 'python3 is_wrong.py' -o small.pt2",
        call_.Describe(engine_.Describe(
            {Writes(
                 Content::kModel,
                 {"-o,--output", &output_,
                  "A .pt2, which always holds the best so far", "OUT", true}),
             {"--while", &command_,
              "A shell command that is given a .pt2 as its last argument, and "
              "exits with 0 if that shows the fault",
              "COMMAND"},
             {"--while-engine-differs", &engine_differs_,
              "Or: the tuned engine differs from the interpreter"},
             {"--while-optimize-differs", &optimize_differs_,
              "Or: the check of `graft optimize` fails"},
             {"--tolerance", &tolerance_,
              "How far the engine may differ, as a share of a result's largest "
              "value",
              "X"},
             {"--randomize", &randomize_,
              "Replace all weights and inputs with random ones, for a bug "
              "report"},
             {"--timeout", &timeout_,
              "The limit for each candidate; 300 by default", "SECONDS"}}))};
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(const Criterion criterion, ChooseCriterion());
    if (timeout_ && !(*timeout_ > 0))
      return UsageError("--timeout must be above 0");
    ABSL_ASSIGN_OR_RETURN(const Model model, call_.Load());
    ProgressBar bar;
    ReduceJob job = {.randomize = randomize_,
                     .save_to = output_,
                     .interrupted = [] { return interrupted != 0; },
                     .progress = bar.AsProgress()};
    job.timeout_seconds = timeout_.value_or(job.timeout_seconds);
    ABSL_ASSIGN_OR_RETURN(job.inputs, call_.RequireInputs(model));
    CatchInterruptions();
    const absl::StatusOr<ReduceReport> report =
        ReduceModel(model, criterion, job);
    bar.Wipe();
    ABSL_RETURN_IF_ERROR(InContext(call_.path, report.status()));
    if (report->interrupted) {
      return absl::CancelledError(absl::StrFormat(
          "interrupted; %s holds the best so far, with %d of %d calls", output_,
          report->calls_after, report->calls_before));
    }
    Summarize(*report, output);
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Criterion> ChooseCriterion() const {
    const absl::string_view command = absl::StripAsciiWhitespace(command_);
    if (!command.empty() + engine_differs_ + optimize_differs_ != 1) {
      return UsageError(
          "give one of --while, --while-engine-differs and "
          "--while-optimize-differs");
    }
    if (engine_differs_) {
      if (tolerance_ && !(*tolerance_ >= 0))
        return UsageError("--tolerance cannot be negative");
      ABSL_ASSIGN_OR_RETURN(const EngineOptions options, engine_.options());
      return EngineDiffers(options, tolerance_);
    }
    if (tolerance_ || engine_ != EngineFlags()) {
      return UsageError(
          "--tolerance and the engine's switches are for "
          "--while-engine-differs");
    }
    if (optimize_differs_) return OptimizeDiffers();
    // The file's name becomes "$1", so the shell never reads it as text.
    return CommandSucceeds(
        {"/bin/sh", "-c", absl::StrCat(command, " \"$1\""), "sh"});
  }

  void Summarize(const ReduceReport& report, Output output) const {
    if (report.timed_out > 0) {
      Warn(absl::StrCat(report.timed_out,
                        " of the runs reached --timeout, and counted as not "
                        "showing the fault"));
    }
    output.json = {{"calls_before", report.calls_before},
                   {"calls_after", report.calls_after},
                   {"runs", report.runs},
                   {"timed_out", report.timed_out}};
    if (report.calls_after <= kMostCallsShown) {
      output.text = PrintableLines(PrintGraph(report.model.graph()));
    }
    absl::StrAppendFormat(
        &output.text,
        "Kept %d of %d calls, after %d runs of the test. Wrote %s\n",
        report.calls_after, report.calls_before, report.runs,
        Printable(output_));
  }

  ModelCall call_;
  EngineFlags engine_;
  std::string output_;
  std::string command_;
  bool engine_differs_ = false;
  bool optimize_differs_ = false;
  bool randomize_ = false;
  std::optional<double> tolerance_;
  std::optional<double> timeout_;
};

const bool kRegistered = RegisterCommand(std::make_unique<ReduceCommand>());

}  // namespace
}  // namespace graft::cli
