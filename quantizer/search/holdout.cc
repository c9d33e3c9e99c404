#include "graft/quantizer/search/holdout.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/ops/arange.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/exceptions.h"
#include "graft/model/model.h"

namespace graft {
namespace {

constexpr size_t kMaxValidationCalls = 64;

int64_t RowsOf(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().dim() > 1
             ? value.toTensor().size(0)
             : 0;
}

absl::Status TooLittleData(size_t examples) {
  return absl::InvalidArgumentError(absl::StrCat(
      "a search needs ", examples == 2 ? "two" : "three",
      " examples or more, so as to check on data that it did not calibrate on; "
      "give a folder of several input files"));
}

// Deals the rows of the last call of `data` out to `parts` calls. Each has its
// rows repeated to the former size, since a model's batch size may be fixed.
absl::StatusOr<std::vector<Dataset>> DealRows(const Dataset& data,
                                              int64_t parts) {
  const size_t last = data.size() - 1;
  ABSL_ASSIGN_OR_RETURN(const Values call, data.Read(last));
  ABSL_ASSIGN_OR_RETURN(const c10::IValue labels, data.ReadLabels(last));
  const auto batch = absl::c_find_if(call, RowsOf);
  const int64_t rows = batch == call.end() ? 0 : RowsOf(*batch);
  if (rows < parts) return TooLittleData(last + parts);
  return CatchExceptions([&]() -> absl::StatusOr<std::vector<Dataset>> {
    std::vector<Dataset> dealt;
    for (int64_t part = 0; part < parts; ++part) {
      const int64_t own = (rows - part + parts - 1) / parts;
      const at::Tensor picked =
          at::arange(rows).remainder(own).mul(parts).add(part);
      Values inputs = call;
      for (c10::IValue& value : inputs) {
        if (RowsOf(value) != rows) continue;
        value = value.toTensor().index_select(0, picked);
      }
      c10::IValue answers = labels;
      if (labels.isTensor() && labels.toTensor().numel() % rows == 0) {
        answers = labels.toTensor().reshape({rows, -1}).index_select(0, picked);
      }
      dealt.emplace_back(
          1, [inputs](size_t) { return DeepCopy(inputs); },
          [answers](size_t) { return answers; });
    }
    return dealt;
  });
}

// `held` of the calls of `data`, evenly spaced, and the others.
Holdout SetAside(const Dataset& data, size_t held) {
  const size_t size = data.size();
  std::vector<size_t> calibration;
  std::vector<size_t> validation;
  for (size_t i = 0; i < size; ++i) {
    const bool is_held = (i + 1) * held / size > i * held / size;
    (is_held ? validation : calibration).push_back(i);
  }
  return {data.Subset(calibration), data.Subset(validation)};
}

}  // namespace

absl::StatusOr<Holdout> Halve(const Dataset& data) {
  if (data.size() == 0) return TooLittleData(2);
  if (data.size() > 1) return SetAside(data, data.size() / 2);
  ABSL_ASSIGN_OR_RETURN(const std::vector<Dataset> parts, DealRows(data, 2));
  return Holdout{parts[0], parts[1]};
}

absl::StatusOr<Holdout> HoldOut(const Dataset& data) {
  if (data.size() < 8) return Halve(data);
  return SetAside(data, std::min(data.size() / 4, kMaxValidationCalls));
}

absl::StatusOr<DoubleHoldout> HoldOutTwice(const Dataset& data) {
  const size_t size = data.size();
  if (size == 0) return TooLittleData(3);
  if (size < 3) {
    ABSL_ASSIGN_OR_RETURN(std::vector<Dataset> parts,
                          DealRows(data, size == 1 ? 3 : 2));
    if (size == 2) parts.insert(parts.begin(), data.Subset({0}));
    return DoubleHoldout{parts[0], parts[1], parts[2]};
  }
  const Holdout first =
      SetAside(data, 2 * std::clamp<size_t>(size / 4, 1, kMaxValidationCalls));
  ABSL_ASSIGN_OR_RETURN(const Holdout second, Halve(first.validation));
  return DoubleHoldout{first.calibration, second.calibration,
                       second.validation};
}

}  // namespace graft
