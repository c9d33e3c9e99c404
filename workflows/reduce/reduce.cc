#include "graft/workflows/reduce/reduce.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/workflows/reduce/candidate.h"
#include "graft/workflows/reduce/edits.h"
#include "graft/workflows/reduce/judge.h"
#include "graft/workflows/reduce/randomize.h"
#include "graft/workflows/reduce/sizes.h"
#include "graft/workflows/reduce/tracing.h"

namespace graft {
namespace reducing {
namespace {

using Verdict = Judge::Verdict;

constexpr uint64_t kRandomAttempts = 3;

// Runs in the child process, so the tensors that it replaces are not the
// caller's.
absl::StatusOr<Model> FirstCandidate(const Model& model, const Values& inputs,
                                     bool flat, std::optional<uint64_t> seed) {
  ABSL_ASSIGN_OR_RETURN(Model first, model.Clone());
  first.set_sample_inputs(inputs);
  if (model.format() == Format::kTorchScript) {
    // A trace turns numbers that come from the tensors into literals.
    if (seed) Randomize(first, *seed);
    ABSL_ASSIGN_OR_RETURN(first, Traced(first));
  } else if (flat) {
    first = Draft(first);
  }
  if (seed) Randomize(first, *seed);
  return first;
}

absl::Status Begin(const Model& model, const Values& inputs, bool randomize,
                   Judge& judge) {
  Verdict verdict = Verdict::kNotMade;
  const auto attempt = [&](bool flat, std::optional<uint64_t> seed) {
    ABSL_ASSIGN_OR_RETURN(verdict, judge.Try([&] {
      return FirstCandidate(model, inputs, flat, seed);
    }));
    return absl::OkStatus();
  };
  if (randomize) {
    for (uint64_t seed = 0; seed < kRandomAttempts && !judge.best(); ++seed) {
      ABSL_RETURN_IF_ERROR(attempt(/*flat=*/true, seed));
    }
  } else {
    ABSL_RETURN_IF_ERROR(attempt(/*flat=*/false, std::nullopt));
    // Inputs and outputs may nest in classes that graft or the test lacks.
    if (verdict != Verdict::kAccepted && model.format() == Format::kExported) {
      ABSL_RETURN_IF_ERROR(attempt(/*flat=*/true, std::nullopt));
    }
  }
  if (verdict == Verdict::kAccepted) return absl::OkStatus();
  std::string why = judge.LastWords();
  if (!why.empty()) why = absl::StrCat(" (", why, ")");
  if (verdict == Verdict::kNotMade) {
    return absl::FailedPreconditionError(
        absl::StrCat("it cannot be saved as a .pt2 with its inputs", why));
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "the test does not hold for the whole model",
      model.format() == Format::kTorchScript ? ", traced to a .pt2" : "",
      randomize ? " with random weights and inputs" : "", why,
      randomize ? "; reduce it with the real ones first, and then try again on "
                  "the result"
                : ", so there is nothing to reduce"));
}

class Reducer {
 public:
  explicit Reducer(Judge& judge) : judge_(judge) {}

  absl::Status Run() {
    ABSL_RETURN_IF_ERROR(ReduceCalls());
    const Size before = size();
    for (const auto list : {SharedExtents, InputExtents}) {
      for (const Extent& extent : list(*judge_.best())) {
        ABSL_RETURN_IF_ERROR(ReduceExtent(extent));
      }
    }
    // Values that now have one shape may allow a bypass.
    return size() < before ? ReduceCalls() : absl::OkStatus();
  }

 private:
  Size size() const { return Size::Of(*judge_.best()); }

  absl::StatusOr<bool> Accepts(Judge::Edit edit) {
    ABSL_ASSIGN_OR_RETURN(const Verdict verdict, judge_.Try(edit));
    return verdict == Verdict::kAccepted;
  }

  absl::Status ReduceCalls() {
    for (Size before = {}; size() != before;) {
      before = size();
      if (before.dynamic_values > 0) {
        ABSL_RETURN_IF_ERROR(
            Accepts([&] { return WithStaticSizes(*judge_.best()); }).status());
      }
      // The end goes first: a wrong value, such as a NaN, shows in every call
      // after the one that made it.
      ABSL_RETURN_IF_ERROR(Trim(/*from_end=*/true));
      ABSL_RETURN_IF_ERROR(Trim(/*from_end=*/false));
      ABSL_RETURN_IF_ERROR(Sweep(kEnterBlock, 1));
      for (const RangeEdit& edit :
           {kCutOutputs, kBypassByFirst, kBypassBySecond, kRemoveCalls}) {
        ABSL_RETURN_IF_ERROR(Sweep(edit, edit.count(*judge_.best()) / 2));
      }
    }
    return absl::OkStatus();
  }

  // Finds by bisection how many calls can go from one end.
  absl::Status Trim(bool from_end) {
    const std::shared_ptr<const Model> base = judge_.best();
    const size_t calls = kRemoveCalls.count(*base);
    for (size_t can = 0, cannot = calls; can + 1 < cannot;) {
      const size_t count = (can + cannot) / 2;
      const size_t begin = from_end ? calls - count : 0;
      ABSL_ASSIGN_OR_RETURN(const bool accepted, Accepts([&] {
                              return kRemoveCalls.apply(*base, begin,
                                                        begin + count);
                            }));
      (accepted ? can : cannot) = count;
    }
    return absl::OkStatus();
  }

  // Tries runs of `length` parts, from the last back, then runs half as long.
  absl::Status Sweep(const RangeEdit& edit, size_t length) {
    const auto count = [&] { return edit.count(*judge_.best()); };
    for (length = std::max<size_t>(length, 1); length > 0; length /= 2) {
      for (size_t end = count(); end > 0;) {
        const size_t begin = end - std::min(length, end);
        ABSL_RETURN_IF_ERROR(Accepts([&] {
                               return edit.apply(*judge_.best(), begin, end);
                             }).status());
        end = std::min(begin, count());
      }
    }
    return absl::OkStatus();
  }

  // Among the powers of two. Most faults need a size as it is, or not at all,
  // so the largest and the smallest come before the bisection.
  absl::Status ReduceExtent(const Extent& extent) {
    if (extent.size < 2) return absl::OkStatus();
    const std::shared_ptr<const Model> base = judge_.best();
    const auto shrink = [&](int power) {
      return judge_.Try(
          [&] { return Shrink(*base, extent, int64_t{1} << power); });
    };
    int can = std::bit_width(static_cast<uint64_t>(extent.size - 1)) - 1;
    ABSL_ASSIGN_OR_RETURN(Verdict verdict, shrink(can));
    if (verdict == Verdict::kRejected || can == 0) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(verdict, shrink(0));
    if (verdict == Verdict::kAccepted) return absl::OkStatus();
    for (int cannot = 0; cannot + 1 < can;) {
      const int power = (can + cannot) / 2;
      ABSL_ASSIGN_OR_RETURN(verdict, shrink(power));
      (verdict == Verdict::kAccepted ? can : cannot) = power;
    }
    return absl::OkStatus();
  }

  Judge& judge_;
};

absl::StatusOr<ReduceReport> Reduce(const Model& model,
                                    const Criterion& criterion,
                                    const ReduceJob& job) {
  if (!criterion.holds || !(job.timeout_seconds > 0)) {
    return absl::InvalidArgumentError(criterion.holds
                                          ? "the time limit must be above 0"
                                          : "the criterion has no function");
  }
  ABSL_ASSIGN_OR_RETURN(const Graph* graph, model.FindMethod(""));
  const std::optional<Values>& given =
      job.inputs ? job.inputs : model.sample_inputs();
  if (!given && !graph->inputs().empty()) {
    return absl::FailedPreconditionError(
        "the model has no sample inputs; give those of one call");
  }
  ABSL_ASSIGN_OR_RETURN(const Values inputs,
                        CheckInputs(model, *graph, given.value_or(Values())));

  std::string folder =
      std::filesystem::temp_directory_path() / "graft-reduce.XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    return absl::ErrnoToStatus(errno, folder);
  }
  const absl::Cleanup remove = [&] {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  };
  Judge judge(criterion, job, folder, Size::Of(model).calls);
  ABSL_RETURN_IF_ERROR(Begin(model, inputs, job.randomize, judge));
  const absl::Status status = Reducer(judge).Run();
  if (!absl::IsCancelled(status)) ABSL_RETURN_IF_ERROR(status);
  ABSL_ASSIGN_OR_RETURN(ReduceReport report, judge.Report());
  report.interrupted = !status.ok();
  return report;
}

}  // namespace
}  // namespace reducing

absl::StatusOr<ReduceReport> ReduceModel(const Model& model,
                                         const Criterion& criterion,
                                         const ReduceJob& job) {
  return CatchExceptions(
      [&] { return reducing::Reduce(model, criterion, job); });
}

}  // namespace graft
