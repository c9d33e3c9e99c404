#include "graft/numeric_suite/output_error.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/exceptions.h"
#include "graft/model/model.h"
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

absl::Status Mismatch(size_t output, absl::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat(
      "the models are unrelated: at output ", output, ", ", cause));
}

}  // namespace

absl::Status OutputErrorAccumulator::Add(const Values& reference,
                                         const Values& actual) {
  return CatchExceptions([&]() -> absl::Status {
    const Values xs = Flatten(reference);
    const Values ys = Flatten(actual);
    if (xs.size() != ys.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the models are unrelated: one returns ", xs.size(),
                       " values and the other ", ys.size()));
    }
    outputs_.resize(std::max(outputs_.size(), xs.size()));
    for (size_t i = 0; i < xs.size(); ++i) {
      const std::optional<at::Tensor> x = AsTensor(xs[i]);
      const std::optional<at::Tensor> y = AsTensor(ys[i]);
      if (!x && !y) continue;
      if (!x || !y) return Mismatch(i, "only one returns numbers");
      if (absl::Status added = outputs_[i].error.Add(*x, *y); !added.ok()) {
        return Mismatch(i, added.message());
      }
      outputs_[i].floating = x->is_floating_point() || x->is_complex();
      if (i == 0 && x->is_floating_point() && x->dim() == 2 && x->size(1) > 1) {
        rows_ += x->size(0);
        agreeing_rows_ += x->argmax(1).eq(y->argmax(1)).sum().item<int64_t>();
      }
    }
    return absl::OkStatus();
  });
}

OutputError OutputErrorAccumulator::error() const {
  OutputError error;
  const bool any_floating = std::ranges::any_of(outputs_, &Output::floating);
  for (const Output& output : outputs_) {
    error.outputs.push_back(output.error.metrics());
    if (output.floating || !any_floating) {
      error.sqnr_db = std::min(error.sqnr_db, error.outputs.back().sqnr_db);
    }
  }
  if (rows_ > 0) {
    error.top1_agreement =
        static_cast<double>(agreeing_rows_) / static_cast<double>(rows_);
  }
  return error;
}

absl::StatusOr<OutputError> MeasureOutputError(
    const Model& reference, const Model& other, const Dataset& inputs,
    const std::function<void(size_t done, size_t total)>& progress) {
  if (inputs.size() == 0) {
    return absl::InvalidArgumentError("there are no inputs to compare on");
  }
  ABSL_ASSIGN_OR_RETURN(const Model first, reference.Clone());
  ABSL_ASSIGN_OR_RETURN(const Model second, other.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter run_first,
                        Interpreter::Create(first));
  ABSL_ASSIGN_OR_RETURN(const Interpreter run_second,
                        Interpreter::Create(second));
  OutputErrorAccumulator accumulator;
  for (size_t i = 0; i < inputs.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(Values call, inputs.Read(i));
    ABSL_ASSIGN_OR_RETURN(const Values expected, run_first.Run(DeepCopy(call)));
    ABSL_ASSIGN_OR_RETURN(const Values actual, run_second.Run(std::move(call)));
    ABSL_RETURN_IF_ERROR(accumulator.Add(expected, actual));
    if (progress) progress(i + 1, inputs.size());
  }
  return accumulator.error();
}

}  // namespace graft
