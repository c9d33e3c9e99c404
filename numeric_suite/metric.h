// How much worse one model is than another, in the terms of its task.
// docs/budgets.md defines each metric.

#ifndef GRAFT_NUMERIC_SUITE_METRIC_H_
#define GRAFT_NUMERIC_SUITE_METRIC_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"

namespace graft {

// The error for data that lacks them.
inline constexpr absl::string_view kNeedsLabels =
    "accuracy needs a tensor \"labels\" beside each call's inputs";

struct Metric {
  enum class Kind : uint8_t {
    kSqnr,      // In dB.
    kTop1,      // The share of rows whose top class is the float model's.
    kAccuracy,  // The drop in the share of rows whose top class is the label.
    kCosine,    // The mean cosine between the two models' rows.
    kKl,        // The mean KL divergence from the float model, in nats.
    kCustom,    // The drop in the score that `evaluate` gives.
  };
  // Scores a model on some data; higher is better. The model is a copy, which
  // it may run.
  using Evaluate =
      std::function<absl::StatusOr<double>(const Model&, const Dataset&)>;

  static Metric Custom(Evaluate evaluate);
  // "sqnr", "top1", "accuracy", "cosine" and "kl".
  static std::vector<std::string> Names();
  static std::optional<Metric> Named(absl::string_view name);

  absl::string_view name() const;
  // How far `reached` is on the good side of `budget`; negative for a miss.
  double Margin(double reached, double budget) const;
  // Fails for a budget outside the metric's range.
  absl::Status CheckBudget(double budget) const;
  // A figure in words: "a top-1 agreement of 99.2%".
  std::string Describe(double figure) const;

  Kind kind = Kind::kSqnr;
  // The name or the position of the output to judge. By default, the worst of
  // those that suit the metric.
  std::string output = {};
  Evaluate evaluate = {};  // For kCustom.
};

// What a model must reach: at least `limit` or, where the metric is a drop or a
// divergence, at most that.
struct Budget {
  // How far `reached` is on the good side; negative for a miss.
  double Margin(double reached) const { return metric.Margin(reached, limit); }

  Metric metric = {};
  double limit = 0;
};

struct MetricResult {
  Metric::Kind kind = Metric::Kind::kSqnr;
  double reached = 0;  // In the terms of a budget; see Metric::Kind.
  // What a drop is between.
  std::optional<double> reference_score = {};
  std::optional<double> other_score = {};
  // How many rows a mean is taken over, and its standard error if they are
  // independent. Both are zero for kSqnr and kCustom.
  int64_t rows = 0;
  double standard_error = 0;
  // A measure of the same error that is zero for equal outputs, and that adds
  // up over layers: it moves even where no top class does.
  double noise = 0;
};

MetricResult SqnrResult(double sqnr_db);

// `result` in words, with the scores that a drop is between.
std::string Describe(const MetricResult& result);

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_METRIC_H_
