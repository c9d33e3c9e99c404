// graft bench: the time of a call, or of each call of a stream.

#include <algorithm>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graft/ir/status.h"
#include "graft/model/io/atomic_file.h"
#include "graft/tools/graft/models/runner.h"
#include "graft/tools/graft/terminal.h"
#include "graft/workflows/timeline.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

absl::StatusOr<double> Milliseconds(absl::FunctionRef<absl::Status()> work) {
  const auto start = std::chrono::steady_clock::now();
  ABSL_RETURN_IF_ERROR(work());
  return std::chrono::duration<double, std::milli>(
             std::chrono::steady_clock::now() - start)
      .count();
}

void Summarize(std::vector<double> times, double load, double first,
               Output output) {
  std::ranges::sort(times);
  const double median =
      (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  output.json = {{"median_ms", median},    {"min_ms", times.front()},
                 {"max_ms", times.back()}, {"load_ms", load},
                 {"first_call_ms", first}, {"runs", times.size()}};
  output.text = absl::StrFormat(
      "median %.3f ms, fastest %.3f ms, slowest %.3f ms, over %d calls\n"
      "loading took %.1f ms, and the first call %.1f ms\n",
      median, times.front(), times.back(), times.size(), load, first);
}

class Bench : public Command {
 public:
  Description Describe() override {
    return {
        "bench",
        "Time a model's calls after a warm-up, or each call of a folder once",
        "graft bench model.pt2 --threads 2 --profile",
        runner_.Describe(
            {{"--runs", &runs_, "Timed calls; 30 by default", "N"},
             {"--profile", &profile_,
              "Time each step of the plan as well; of a folder, "
              "that of its last call"},
             Writes(Content::kReport,
                    {"--trace", &trace_path_,
                     "Save a timeline of that call's steps, for Perfetto",
                     "FILE"})})};
  }

  absl::Status Run(Output output) override {
    if (runner_.has_stream() && runs_ > 0 && !times_steps()) {
      return UsageError(
          "each call of a folder is timed once; leave --runs out");
    }
    ABSL_ASSIGN_OR_RETURN(const double load,
                          Milliseconds([&] { return runner_.Load(); }));
    if (times_steps() && runner_.engine() == nullptr) {
      return UsageError(
          "--profile and --trace time the tuned engine's plan; leave --engine "
          "out");
    }
    return runner_.has_stream() ? TimeStream(load, output)
                                : TimeRepeats(load, output);
  }

 private:
  bool times_steps() const { return profile_ || !trace_path_.empty(); }
  int runs() const { return runs_ > 0 ? runs_ : 30; }

  absl::StatusOr<double> Time(const Values& inputs,
                              const std::string& file = "") {
    return Milliseconds([&] { return runner_.Run(inputs, file).status(); });
  }

  absl::Status TimeRepeats(double load, Output output) {
    constexpr size_t kWarmUps = 3;
    ABSL_ASSIGN_OR_RETURN(const Values inputs, runner_.Inputs());
    std::vector<double> times;
    ProgressBar progress;
    for (const size_t total = kWarmUps + runs(); times.size() < total;) {
      progress.Update("timing", times.size(), total);
      ABSL_ASSIGN_OR_RETURN(times.emplace_back(), Time(inputs));
    }
    Summarize({times.begin() + kWarmUps, times.end()}, load, times.front(),
              output);
    return times_steps() ? Profile(inputs, output) : absl::OkStatus();
  }

  absl::Status TimeStream(double load, Output output) {
    ABSL_ASSIGN_OR_RETURN(const Dataset calls, runner_.OpenStream());
    std::vector<double> times;
    ProgressBar progress;
    for (size_t i = 0; i < calls.size(); ++i) {
      progress.Update("timing", i, calls.size());
      ABSL_ASSIGN_OR_RETURN(const Values inputs, calls.Read(i));
      ABSL_ASSIGN_OR_RETURN(times.emplace_back(),
                            Time(inputs, calls.NameOf(i)));
    }
    Summarize(times, load, times.front(), output);
    output.json["calls_ms"] = times;
    absl::StrAppendFormat(&output.text, "the whole stream took %.1f ms\n",
                          absl::c_accumulate(times, 0.0));
    if (!times_steps()) return absl::OkStatus();
    // The last call is profiled in the state that it met.
    ABSL_RETURN_IF_ERROR(runner_.session()->Reset());
    for (size_t i = 0;; ++i) {
      ABSL_ASSIGN_OR_RETURN(const Values inputs, calls.Read(i));
      if (i + 1 == calls.size()) return Profile(inputs, output);
      ABSL_RETURN_IF_ERROR(runner_.Run(inputs, calls.NameOf(i)).status());
    }
  }

  absl::Status Profile(const Values& inputs, Output output) {
    Session* session = runner_.session();
    ABSL_ASSIGN_OR_RETURN(const Plan plan,
                          session != nullptr
                              ? session->Profile(inputs, runs())
                              : runner_.engine()->Profile(inputs, runs()));
    if (profile_) {
      absl::StrAppend(&output.text, "\n",
                      PrintableLines(plan.ProfileToString()));
      output.json["profile"] = PlanToJson(plan);
    }
    if (trace_path_.empty()) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(
        WriteFileAtomically(trace_path_, PlanToChromeTrace(plan)));
    absl::StrAppend(&output.text, "Wrote ", Printable(trace_path_), "\n");
    return absl::OkStatus();
  }

  Runner runner_;
  int runs_ = 0;  // Unless it is given.
  bool profile_ = false;
  std::string trace_path_;
};

const bool kRegistered = RegisterCommand(std::make_unique<Bench>());

}  // namespace
}  // namespace graft::cli
