#include "graft/numeric_suite/output_error.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/exceptions.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/measure.h"
#include "graft/numeric_suite/output_roles.h"
#include "graft/numeric_suite/row_metrics.h"
#include "graft/runtime/interpreter.h"

namespace graft {
namespace {

// Nothing for None, strings and objects.
std::optional<at::Tensor> AsTensor(const c10::IValue& value) {
  if (value.isTensor() && value.toTensor().defined()) {
    const at::Tensor& tensor = value.toTensor();
    return tensor.is_quantized() ? tensor.dequantize() : tensor;
  }
  if (value.isDouble()) return at::scalar_tensor(value.toDouble(), at::kDouble);
  if (value.isInt() || value.isBool()) {
    return at::scalar_tensor(value.toScalar(), at::kLong);
  }
  return std::nullopt;
}

bool HasContainerOfAnyLength(c10::ArrayRef<c10::IValue> values) {
  return std::ranges::any_of(values, [](const c10::IValue& value) {
    return value.isList() || value.isGenericDict() ||
           (value.isTuple() && HasContainerOfAnyLength(
                                   value.toTupleRef().elements().asArrayRef()));
  });
}

absl::Status Unrelated(absl::string_view cause) {
  return absl::InvalidArgumentError(
      absl::StrCat("the models are unrelated: ", cause));
}

absl::StatusOr<OutputError> Measure(
    const Model& reference, const Model& other, const Dataset& inputs,
    const std::optional<Metric>& metric,
    const std::function<void(size_t done, size_t total)>& progress) {
  ABSL_ASSIGN_OR_RETURN(const Model copy, other.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(copy));
  return MeasureAgainst(
      reference, [&](Values call) { return interpreter.Run(std::move(call)); },
      inputs, metric, progress);
}

}  // namespace

std::string Describe(const OutputFigures& figures) {
  std::vector<std::string> parts;
  if (figures.top1_agreement) {
    parts.push_back(
        absl::StrFormat("the %s is the same in %.1f%%",
                        figures.role.has_classes() ? "top class" : "integer",
                        100 * *figures.top1_agreement));
  }
  if (figures.kl_divergence) {
    parts.push_back(
        absl::StrFormat("KL divergence %.2g", *figures.kl_divergence));
  }
  if (figures.mean_cosine) {
    parts.push_back(absl::StrFormat("mean cosine %.5f", *figures.mean_cosine));
  }
  return absl::StrJoin(parts, "; ");
}

void OutputErrorAccumulator::Mean::Add(const at::Tensor& samples) {
  const at::Tensor wide = samples.to(at::kDouble);
  sum += wide.sum().item<double>();
  squares += wide.square().sum().item<double>();
  count += wide.numel();
}

std::optional<double> OutputErrorAccumulator::Mean::value() const {
  if (count == 0) return std::nullopt;
  return sum / static_cast<double>(count);
}

double OutputErrorAccumulator::Mean::standard_error() const {
  if (count < 2 || !std::isfinite(squares)) return 0;
  const auto n = static_cast<double>(count);
  return std::sqrt(std::max(0.0, squares - (sum * sum / n)) / (n - 1) / n);
}

absl::Status OutputErrorAccumulator::LearnRoles(const Values& reference) {
  std::vector<OutputRole> roles = FindOutputRoles(reference_, reference);
  const size_t known = outputs_.size();
  outputs_.resize(roles.size());
  if (metric_ && known == 0) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<size_t> judged,
                          ChooseOutputs(*metric_, absl::MakeSpan(roles)));
    for (const size_t i : judged) outputs_[i].judged = true;
  }
  for (size_t i = known; i < roles.size(); ++i) {
    outputs_[i].role = std::move(roles[i]);
  }
  return absl::OkStatus();
}

absl::Status OutputErrorAccumulator::AddRows(const at::Tensor& reference,
                                             const at::Tensor& actual,
                                             const c10::IValue& labels,
                                             Output& output) const {
  using enum OutputRole::Kind;
  const OutputRole& role = output.role;
  if (reference.is_nested() || reference.layout() != at::kStrided ||
      reference.is_complex() || reference.numel() == 0) {
    return absl::OkStatus();
  }
  if (role.kind == kEmbedding ||
      (output.judged && Asks(Metric::Kind::kCosine))) {
    output.cosine.Add(RowCosines(reference, actual));
  }
  if (!role.has_classes() && role.kind != kIntegers) return absl::OkStatus();
  at::Tensor expected = reference.flatten();
  at::Tensor found = actual.flatten();
  int64_t classes = std::numeric_limits<int64_t>::max();
  if (role.has_classes()) {
    const at::Tensor x = RowsAlong(reference, role.axis);
    const at::Tensor y = RowsAlong(actual, role.axis);
    classes = x.size(1);
    if (classes < 2 && output.judged) {
      return absl::InvalidArgumentError(absl::StrCat(
          "output ", role.name, " has one number in each row, so it has no ",
          metric_->name(), "; use sqnr"));
    }
    output.divergence.Add(RowDivergences(x, y, role.kind == kProbabilities));
    expected = x.argmax(1);
    found = y.argmax(1);
  }
  output.agreement.Add(expected.eq(found));
  if (!output.judged || !Asks(Metric::Kind::kAccuracy)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const at::Tensor right,
                        CheckLabels(labels, expected.numel(), classes));
  const auto is_right = [&](const at::Tensor& answers) {
    return answers.eq(right).masked_select(right.ge(0)).to(at::kDouble);
  };
  output.reference_right.Add(is_right(expected));
  output.lost.Add(is_right(expected).sub(is_right(found)));
  return absl::OkStatus();
}

absl::StatusOr<std::string> OutputErrorAccumulator::AddAll(
    const Values& reference, const Values& actual, const c10::IValue& labels) {
  const Values xs = Flatten(reference);
  const Values ys = Flatten(actual);
  if (xs.size() > outputs_.size()) ABSL_RETURN_IF_ERROR(LearnRoles(reference));
  if (xs.size() != ys.size()) {
    for (Output& output : outputs_) output.mismatched = true;
    return absl::StrCat("one returns ", xs.size(), " values and the other ",
                        ys.size());
  }
  std::string mismatch;
  for (size_t i = 0; i < xs.size(); ++i) {
    const std::optional<at::Tensor> x = AsTensor(xs[i]);
    const std::optional<at::Tensor> y = AsTensor(ys[i]);
    if (!x && !y) continue;
    const absl::Status added =
        x && y ? outputs_[i].error.Add(*x, *y)
               : absl::InvalidArgumentError("only one returns numbers");
    if (!added.ok()) {
      outputs_[i].mismatched = true;
      if (mismatch.empty()) {
        mismatch = absl::StrCat("at output ", i, ", ", added.message());
      }
      continue;
    }
    outputs_[i].floating = x->is_floating_point() || x->is_complex();
    ABSL_RETURN_IF_ERROR(AddRows(*x, *y, labels, outputs_[i]));
  }
  return mismatch;
}

absl::Status OutputErrorAccumulator::Add(const Values& reference,
                                         const Values& actual) {
  return CatchExceptions([&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const std::string mismatch,
                          AddAll(reference, actual, {}));
    return mismatch.empty() ? absl::OkStatus() : Unrelated(mismatch);
  });
}

absl::Status OutputErrorAccumulator::AddMatching(const Values& reference,
                                                 const Values& actual,
                                                 const c10::IValue& labels) {
  return CatchExceptions([&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(std::string mismatch,
                          AddAll(reference, actual, labels));
    if (Flatten(reference).size() != Flatten(actual).size() &&
        !HasContainerOfAnyLength(reference)) {
      return Unrelated(mismatch);
    }
    if (mismatch_.empty()) mismatch_ = std::move(mismatch);
    return absl::OkStatus();
  });
}

absl::Status OutputErrorAccumulator::AddWhatMatches(const Values& reference,
                                                    const Values& actual) {
  return AddMatching(reference, actual, {});
}

absl::Status OutputErrorAccumulator::AddWhatMatches(const Values& reference,
                                                    const Values& actual,
                                                    const Dataset& data,
                                                    size_t index) {
  if (!Asks(Metric::Kind::kAccuracy)) return AddMatching(reference, actual, {});
  ABSL_ASSIGN_OR_RETURN(const c10::IValue labels, data.ReadLabels(index));
  return InContext(data.NameOf(index), AddMatching(reference, actual, labels));
}

std::optional<MetricResult> OutputErrorAccumulator::ResultOf(
    const Output& output) const {
  using enum Metric::Kind;
  if (output.mismatched) return std::nullopt;
  if (Asks(kSqnr)) return SqnrResult(output.error.metrics().sqnr_db);
  const Mean& mean = Asks(kTop1)       ? output.agreement
                     : Asks(kAccuracy) ? output.lost
                     : Asks(kCosine)   ? output.cosine
                                       : output.divergence;
  const std::optional<double> reached = mean.value();
  if (!reached) return std::nullopt;
  MetricResult result = {
      .kind = metric_->kind,
      .reached = *reached,
      .rows = mean.count,
      .standard_error = mean.standard_error(),
      .noise = Asks(kCosine) ? 1 - *reached
                             : output.divergence.value().value_or(
                                   1 - output.agreement.value().value_or(1))};
  if (const std::optional<double> right = output.reference_right.value()) {
    result.reference_score = right;
    result.other_score = (output.reference_right.sum - output.lost.sum) /
                         static_cast<double>(mean.count);
  }
  return result;
}

std::optional<MetricResult> OutputErrorAccumulator::WorstResult(
    double worst_sqnr_db) const {
  if (!metric_ || Asks(Metric::Kind::kCustom)) return std::nullopt;
  if (Asks(Metric::Kind::kSqnr) && metric_->output.empty()) {
    if (!mismatch_.empty()) return std::nullopt;
    return SqnrResult(worst_sqnr_db);
  }
  std::optional<MetricResult> worst;
  for (const Output& output : outputs_) {
    if (!output.judged) continue;
    const std::optional<MetricResult> result = ResultOf(output);
    if (!result) return std::nullopt;
    if (!worst || metric_->Margin(result->reached, worst->reached) < 0) {
      worst = result;
    }
  }
  return worst;
}

OutputError OutputErrorAccumulator::error() const {
  OutputError error = {
      .any_floating = std::ranges::any_of(outputs_, &Output::floating),
      .mismatch = mismatch_};
  for (const Output& output : outputs_) {
    if (output.mismatched) error.mismatched.push_back(error.outputs.size());
    error.outputs.push_back(output.error.metrics());
    if (output.floating || !error.any_floating) {
      error.sqnr_db = std::min(error.sqnr_db, error.outputs.back().sqnr_db);
    }
    OutputFigures& figures = error.figures.emplace_back();
    figures.role = output.role;
    if (output.mismatched) continue;
    figures.top1_agreement = output.agreement.value();
    figures.kl_divergence = output.divergence.value();
    figures.mean_cosine = output.cosine.value();
    if (output.role.has_classes() && !error.top1_agreement &&
        mismatch_.empty()) {
      error.top1_agreement = figures.top1_agreement;
    }
  }
  if (!mismatch_.empty()) error.sqnr_db = kNoSignalSqnrDb;
  error.metric = WorstResult(error.sqnr_db);
  return error;
}

absl::StatusOr<OutputError> MeasureOutputError(
    const Model& reference, const Model& other, const Dataset& inputs,
    const std::function<void(size_t done, size_t total)>& progress) {
  return Measure(reference, other, inputs, std::nullopt, progress);
}

absl::StatusOr<OutputError> MeasureMetric(const Model& reference,
                                          const Model& other,
                                          const Dataset& inputs,
                                          const Metric& metric) {
  ABSL_ASSIGN_OR_RETURN(OutputError error,
                        Measure(reference, other, inputs, metric, {}));
  ABSL_RETURN_IF_ERROR(FinishMetric(metric, reference, other, inputs, error));
  return error;
}

absl::StatusOr<double> CustomScore(const Metric& metric, const Model& model,
                                   const Dataset& data) {
  if (!metric.evaluate) {
    return absl::InvalidArgumentError("the custom metric has no callback");
  }
  ABSL_ASSIGN_OR_RETURN(const Model copy, model.Clone());
  const absl::StatusOr<double> score =
      CatchExceptions([&] { return metric.evaluate(copy, data); });
  ABSL_RETURN_IF_ERROR(InContext("the metric's callback", score.status()));
  if (std::isfinite(*score)) return *score;
  return absl::InvalidArgumentError(
      absl::StrCat("the metric's callback gave the score ", *score));
}

void AddCustomScore(double reference, double other, OutputError& error) {
  error.metric = {.kind = Metric::Kind::kCustom,
                  .reached = reference - other,
                  .reference_score = reference,
                  .other_score = other,
                  .noise = SqnrResult(error.sqnr_db).noise};
}

absl::Status FinishMetric(const Metric& metric, const Model& reference,
                          const Model& other, const Dataset& data,
                          OutputError& error) {
  if (metric.kind == Metric::Kind::kCustom) {
    ABSL_ASSIGN_OR_RETURN(const double before,
                          CustomScore(metric, reference, data));
    ABSL_ASSIGN_OR_RETURN(const double after, CustomScore(metric, other, data));
    AddCustomScore(before, after, error);
  }
  return CheckMeasured(metric, error);
}

absl::Status CheckMeasured(const Metric& metric, const OutputError& error) {
  if (error.metric) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "the metric ", metric.name(), " cannot be measured: ",
      error.mismatch.empty() ? "the data has no row that counts for it"
                             : error.mismatch));
}

}  // namespace graft
