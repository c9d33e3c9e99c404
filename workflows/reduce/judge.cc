#include "graft/workflows/reduce/judge.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graft/ir/abridge.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/model/exceptions.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/model_file.h"
#include "graft/workflows/reduce/candidate.h"
#include "graft/workflows/reduce/observation.h"

namespace graft::reducing {

Judge::Judge(const Criterion& criterion, const ReduceJob& job,
             const std::string& folder, size_t calls_before)
    : criterion_(criterion),
      job_(job),
      file_(folder + "/candidate.pt2"),
      log_(folder + "/log"),
      calls_before_(calls_before) {}

absl::StatusOr<Judge::Verdict> Judge::Try(Edit edit) {
  const double spent = SecondsOfChildren();
  ABSL_ASSIGN_OR_RETURN(std::optional<Model> candidate, Make(edit));
  if (!candidate) return Verdict::kNotMade;
  if (best_ == nullptr) {
    ABSL_ASSIGN_OR_RETURN(const Ending ran,
                          InChild([&] { return CheckRuns(*candidate).ok(); }));
    must_run_ = ran == Ending::kTrue;
    first_cost_ = SecondsOfChildren() - spent;
  } else if (!tested_.insert(absl::HashOf(PrintGraph(candidate->graph())))
                  .second) {
    return Verdict::kRejected;
  }
  ABSL_ASSIGN_OR_RETURN(const bool interesting, Test());
  if (!interesting) return Verdict::kRejected;
  if (!job_.save_to.empty()) {
    ABSL_RETURN_IF_ERROR(SaveModel(*candidate, job_.save_to));
  }
  calls_ = Size::Of(*candidate).calls;
  best_ = std::make_shared<const Model>(*std::move(candidate));
  return Verdict::kAccepted;
}

std::string Judge::LastWords() const {
  if (last_ending_ == Ending::kTimedOut) {
    return absl::StrFormat("it took more than the limit of %g seconds",
                           job_.timeout_seconds);
  }
  if (last_ending_ == Ending::kCrashed) return "the process crashed";
  const std::string log = ReadFile(log_).value_or("");
  const absl::string_view text = absl::StripAsciiWhitespace(log);
  return Abridged(text.substr(text.rfind('\n') + 1));
}

absl::StatusOr<ReduceReport> Judge::Report() const {
  ABSL_ASSIGN_OR_RETURN(Model model, best_->Clone());
  return ReduceReport{.model = std::move(model),
                      .calls_before = calls_before_,
                      .calls_after = calls_,
                      .runs = runs_,
                      .timed_out = timed_out_};
}

absl::StatusOr<Ending> Judge::InChild(absl::FunctionRef<bool()> work) {
  const auto go_on = [&] {
    ProgressOf(job_.progress, "reducing")(
        calls_before_ - std::min(calls_, calls_before_), calls_before_);
    return !job_.interrupted || !job_.interrupted();
  };
  ABSL_ASSIGN_OR_RETURN(last_ending_,
                        RunInChild(work, log_, job_.timeout_seconds, go_on));
  return last_ending_;
}

absl::StatusOr<std::optional<Model>> Judge::Make(Edit edit) {
  const auto make = [&]() -> absl::Status {
    // An edit may leave a loop endless, and the job's limit is a long wait.
    if (must_run_ && best_ != nullptr) LimitProcessorTime(2 + 20 * first_cost_);
    ABSL_ASSIGN_OR_RETURN(const Model model, edit());
    if (best_ != nullptr && Size::Of(model) >= Size::Of(*best_)) {
      return absl::FailedPreconditionError("it is no smaller");
    }
    // A test for a failure would else take a broken candidate for the fault.
    if (must_run_ && best_ != nullptr) ABSL_RETURN_IF_ERROR(CheckRuns(model));
    return SaveModel(model, file_);
  };
  ABSL_ASSIGN_OR_RETURN(const Ending made, InChild([&] {
                          const absl::Status status = CatchExceptions(make);
                          absl::FPrintF(stderr, "%s\n", status.message());
                          return status.ok();
                        }));
  if (made != Ending::kTrue) return std::nullopt;
  // What is kept is what the criterion saw, whatever that does to the file.
  absl::StatusOr<Model> model = LoadModel(file_);
  if (best_ == nullptr) ABSL_RETURN_IF_ERROR(model.status());
  if (!model.ok()) return std::nullopt;
  if (model->graph().inputs().empty()) model->set_sample_inputs(Values());
  if (!model->sample_inputs()) return std::nullopt;
  return *std::move(model);
}

absl::StatusOr<bool> Judge::Test() {
  ++runs_;
  const auto holds = [&] { return criterion_.holds(file_); };
  if (!criterion_.own_process) {
    last_ending_ = Ending::kFalse;
    return holds();
  }
  ABSL_ASSIGN_OR_RETURN(const Ending ending, InChild(holds));
  if (ending == Ending::kTimedOut) ++timed_out_;
  return ending == Ending::kTrue ||
         (ending == Ending::kCrashed && criterion_.crash_counts && must_run_);
}

}  // namespace graft::reducing
