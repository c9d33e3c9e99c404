#include "graft/quantizer/calibration_call.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"

namespace graft::quantizer {
namespace {

bool AnyElement(const Values& values, at::Tensor (at::Tensor::*test)() const) {
  return absl::c_any_of(Flatten(values), [&](const c10::IValue& value) {
    return IsDenseFloat(value) && (value.toTensor().*test)().any().item<bool>();
  });
}

// Calls `use` on the inputs at `index`, unless they hold a NaN.
absl::Status WithCall(const Dataset& data, size_t index,
                      absl::FunctionRef<absl::Status(Values)> use) {
  ABSL_ASSIGN_OR_RETURN(Values inputs, data.Read(index));
  const absl::Status status = InContext(
      absl::StrCat("calibration input ", index + 1, " of ", data.size()),
      CatchExceptions([&] {
        return AnyElement(inputs, &at::Tensor::isnan)
                   ? absl::InvalidArgumentError(
                         "it holds a NaN; calibrate on finite data")
                   : use(std::move(inputs));
      }));
  const std::string name = data.NameOf(index);
  const bool says_more = name != absl::StrCat("call ", index + 1);
  return says_more ? InContext(name, status) : status;
}

}  // namespace

bool IsDenseFloat(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() &&
         value.toTensor().is_floating_point() &&
         value.toTensor().layout() == at::kStrided &&
         !value.toTensor().is_nested();
}

absl::Status CalibrationWatcher::Watch(const Interpreter& interpreter,
                                       const Dataset& data, size_t index) {
  return WithCall(data, index, [&](Values inputs) {
    saw_non_finite_ = false;
    const bool infinite = AnyElement(inputs, &at::Tensor::isinf);
    absl::StatusOr<Values> outputs = interpreter.Run(std::move(inputs), this);
    if (absl::IsCancelled(outputs.status())) outputs = Values();
    if (outputs.ok() && infinite &&
        (saw_non_finite_ || AnyElement(*outputs, &at::Tensor::isnan) ||
         AnyElement(*outputs, &at::Tensor::isinf))) {
      return absl::InvalidArgumentError(
          "it holds an infinity; calibrate on finite data");
    }
    return outputs.status();
  });
}

absl::Status CheckForNaN(const Dataset& data) {
  for (size_t i = 0; i < data.size(); ++i) {
    ABSL_RETURN_IF_ERROR(
        WithCall(data, i, [](const Values&) { return absl::OkStatus(); }));
  }
  return absl::OkStatus();
}

std::vector<size_t> SampleCalls(const Model& model, const Dataset& data,
                                size_t count) {
  std::vector<size_t> indices(std::min(count, data.size()));
  absl::c_iota(indices, 0);
  if (!WrittenState(model).empty()) return indices;
  // One call from each equal stretch. Its place there moves on, so that data
  // whose kinds take turns shows every kind.
  const size_t stretch = data.size() / std::max<size_t>(indices.size(), 1);
  for (size_t& index : indices) {
    index = (index * data.size() / indices.size()) + (index % stretch);
  }
  return indices;
}

}  // namespace graft::quantizer
