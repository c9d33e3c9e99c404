#include "graft/numeric_suite/output_error.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/exceptions.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/random_state.h"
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

}  // namespace

std::string OutputErrorAccumulator::AddFlat(const Values& reference,
                                            const Values& actual) {
  outputs_.resize(std::max(outputs_.size(), reference.size()));
  if (reference.size() != actual.size()) {
    for (Output& output : outputs_) output.mismatched = true;
    return absl::StrCat("one returns ", reference.size(),
                        " values and the other ", actual.size());
  }
  std::string mismatch;
  for (size_t i = 0; i < reference.size(); ++i) {
    const std::optional<at::Tensor> x = AsTensor(reference[i]);
    const std::optional<at::Tensor> y = AsTensor(actual[i]);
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
    if (i == 0 && x->is_floating_point() && x->dim() == 2 && x->size(1) > 1) {
      rows_ += x->size(0);
      agreeing_rows_ += x->argmax(1).eq(y->argmax(1)).sum().item<int64_t>();
    }
  }
  return mismatch;
}

absl::Status OutputErrorAccumulator::Add(const Values& reference,
                                         const Values& actual) {
  return CatchExceptions([&] {
    const std::string mismatch = AddFlat(Flatten(reference), Flatten(actual));
    return mismatch.empty() ? absl::OkStatus() : Unrelated(mismatch);
  });
}

absl::Status OutputErrorAccumulator::AddWhatMatches(const Values& reference,
                                                    const Values& actual) {
  return CatchExceptions([&] {
    const Values xs = Flatten(reference);
    const Values ys = Flatten(actual);
    std::string mismatch = AddFlat(xs, ys);
    if (xs.size() != ys.size() && !HasContainerOfAnyLength(reference)) {
      return Unrelated(mismatch);
    }
    if (mismatch_.empty()) mismatch_ = std::move(mismatch);
    return absl::OkStatus();
  });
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
  }
  if (!mismatch_.empty()) {
    error.sqnr_db = kNoSignalSqnrDb;
  } else if (rows_ > 0) {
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
    const RandomState random;
    ABSL_ASSIGN_OR_RETURN(const Values expected, run_first.Run(DeepCopy(call)));
    random.Restore();
    ABSL_ASSIGN_OR_RETURN(const Values actual, run_second.Run(std::move(call)));
    ABSL_RETURN_IF_ERROR(accumulator.AddWhatMatches(expected, actual));
    if (progress) progress(i + 1, inputs.size());
  }
  return accumulator.error();
}

}  // namespace graft
