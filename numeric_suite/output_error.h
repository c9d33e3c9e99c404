// The error of one model's outputs against another's.

#ifndef GRAFT_NUMERIC_SUITE_OUTPUT_ERROR_H_
#define GRAFT_NUMERIC_SUITE_OUTPUT_ERROR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/error_metrics.h"
#include "graft/numeric_suite/metric.h"  // IWYU pragma: export

namespace graft {

// What an output is, which decides the figures that mean something for it.
struct OutputRole {
  enum class Kind : uint8_t {
    kOther,  // None, a string or an object.
    kIntegers,
    kNumbers,  // Reals that are none of the following.
    kEmbedding,
    kScores,  // Logits, or the logarithms of probabilities.
    kProbabilities,
  };

  bool has_classes() const {
    return kind == Kind::kScores || kind == Kind::kProbabilities;
  }

  std::string name = {};  // Its key in what the model returns, or its position.
  Kind kind = Kind::kOther;
  int64_t axis = -1;  // That of the classes.
};

// Means over the rows of one output. Each is there only if it suits the role.
struct OutputFigures {
  OutputRole role = {};
  // For integers, the share of equal elements.
  std::optional<double> top1_agreement = {};
  std::optional<double> kl_divergence = {};
  std::optional<double> mean_cosine = {};
};

struct OutputError {
  // That of the worst floating-point output, so that a large output cannot hide
  // a small one. Other outputs count only if there is none of floating point.
  double sqnr_db = kIdenticalSqnrDb;
  // One for each output, in flattened order.
  std::vector<ErrorMetrics> outputs = {};
  // Of the first output that has classes: the share of its rows whose largest
  // element is in the same place.
  std::optional<double> top1_agreement = {};
  bool any_floating = true;
  // Why some outputs could not be compared, as where their sizes depend on
  // their values; else empty. `sqnr_db` is then kNoSignalSqnrDb.
  std::string mismatch = {};
  // Those of `outputs` that therefore mean nothing.
  std::vector<size_t> mismatched = {};
  std::vector<OutputFigures> figures = {};  // Parallel to `outputs`.
  // If one was asked for, and its outputs had rows and could be compared.
  std::optional<MetricResult> metric = {};
};

// The figures that suit the output, in words: "the top class is the same in
// 99.0%; KL divergence 0.0021". Empty if none does.
std::string Describe(const OutputFigures& figures);

// Pools the error of the outputs of any number of calls.
class OutputErrorAccumulator {
 public:
  // Takes a matrix that comes first among the outputs for scores.
  OutputErrorAccumulator() = default;
  // Learns what each output is from `reference`, which must outlive the
  // object. A custom metric is left to AddCustomScore().
  explicit OutputErrorAccumulator(const Model& reference,
                                  std::optional<Metric> metric = std::nullopt)
      : reference_(&reference), metric_(std::move(metric)) {}

  // Fails if the two differ in number or in shape.
  absl::Status Add(const Values& reference, const Values& actual);
  // Notes in the error, instead, what may differ from call to call: shapes, and
  // the lengths of lists. Fails if the metric does not suit the outputs.
  absl::Status AddWhatMatches(const Values& reference, const Values& actual);
  // The same for the call `index` of `data`, which may have labels for it.
  absl::Status AddWhatMatches(const Values& reference, const Values& actual,
                              const Dataset& data, size_t index);

  OutputError error() const;

 private:
  struct Mean {
    void Add(const at::Tensor& samples);
    std::optional<double> value() const;
    double standard_error() const;

    double sum = 0;
    double squares = 0;
    int64_t count = 0;
  };
  struct Output {
    ErrorAccumulator error;
    bool floating = false;
    bool mismatched = false;
    OutputRole role;
    bool judged = false;  // By the metric.
    Mean agreement;
    Mean divergence;
    Mean cosine;
    Mean reference_right;
    Mean lost;  // 1 where only the reference is right, and -1 for the reverse.
  };

  // These may throw.
  absl::Status LearnRoles(const Values& reference);
  // Returns the first mismatch, having added the rest.
  absl::StatusOr<std::string> AddAll(const Values& reference,
                                     const Values& actual,
                                     const c10::IValue& labels);
  absl::Status AddRows(const at::Tensor& reference, const at::Tensor& actual,
                       const c10::IValue& labels, Output& output) const;
  absl::Status AddMatching(const Values& reference, const Values& actual,
                           const c10::IValue& labels);

  bool Asks(Metric::Kind kind) const {
    return metric_ && metric_->kind == kind;
  }
  std::optional<MetricResult> ResultOf(const Output& output) const;
  std::optional<MetricResult> WorstResult(double worst_sqnr_db) const;

  const Model* reference_ = nullptr;
  std::optional<Metric> metric_;
  std::vector<Output> outputs_;
  std::string mismatch_;
};

// Calls copies of both models on each of `inputs`, on the interpreter and with
// the same random numbers. Neither model changes. `progress`, if set, is told
// after each call.
absl::StatusOr<OutputError> MeasureOutputError(
    const Model& reference, const Model& other, const Dataset& inputs,
    const std::function<void(size_t done, size_t total)>& progress = {});

// The same, with `metric` in the result. Fails if that cannot be measured.
absl::StatusOr<OutputError> MeasureMetric(const Model& reference,
                                          const Model& other,
                                          const Dataset& inputs,
                                          const Metric& metric);

// What the callback of a custom metric makes of a copy of `model`. Fails unless
// that is a finite number.
absl::StatusOr<double> CustomScore(const Metric& metric, const Model& model,
                                   const Dataset& data);
// Makes the drop between two such scores the metric of `error`.
void AddCustomScore(double reference, double other, OutputError& error);

// Completes `error`, which an accumulator made for `metric` of the two models'
// outputs: runs a custom metric's callback, and fails if there is no result.
absl::Status FinishMetric(const Metric& metric, const Model& reference,
                          const Model& other, const Dataset& data,
                          OutputError& error);
// Fails, and says why, unless `error` has a result for `metric`.
absl::Status CheckMeasured(const Metric& metric, const OutputError& error);

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_OUTPUT_ERROR_H_
