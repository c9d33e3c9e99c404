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
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/exceptions.h"
#include "graft/model/model.h"

namespace graft {
namespace {

constexpr size_t kMaxValidationCalls = 64;

Dataset Subset(const Dataset& data, std::vector<size_t> indices) {
  const size_t size = indices.size();
  return {size, [data, indices = std::move(indices)](size_t i) {
            return data.Read(indices[i]);
          }};
}

int64_t RowsOf(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().dim() > 1
             ? value.toTensor().size(0)
             : 0;
}

// Rows `first`, `first + 2` and so on, repeated, since a model's batch size may
// be fixed.
Dataset AlternateRows(Values call, int64_t rows, int64_t first) {
  const at::Tensor picked =
      at::arange(rows).remainder((rows - first + 1) / 2).mul(2).add(first);
  for (c10::IValue& value : call) {
    if (RowsOf(value) == rows) value = value.toTensor().index_select(0, picked);
  }
  return Dataset::FromMemory({std::move(call)});
}

absl::Status TooLittleData() {
  return absl::InvalidArgumentError(
      "a search needs two examples or more, so as to check on data that it did "
      "not calibrate on; give a folder of several input files");
}

absl::StatusOr<Holdout> SplitRows(const Values& call) {
  const auto batch = absl::c_find_if(call, RowsOf);
  if (batch == call.end() || RowsOf(*batch) < 2) return TooLittleData();
  return Holdout{.calibration = AlternateRows(call, RowsOf(*batch), 0),
                 .validation = AlternateRows(call, RowsOf(*batch), 1)};
}

}  // namespace

absl::StatusOr<Holdout> HoldOut(const Dataset& data) {
  const size_t size = data.size();
  if (size == 0) return TooLittleData();
  if (size == 1) {
    ABSL_ASSIGN_OR_RETURN(const Values call, data.Read(0));
    return CatchExceptions([&] { return SplitRows(call); });
  }
  const size_t held = std::min(size / (size < 8 ? 2 : 4), kMaxValidationCalls);
  std::vector<size_t> calibration;
  std::vector<size_t> validation;
  for (size_t i = 0; i < size; ++i) {
    const bool is_held = (i + 1) * held / size > i * held / size;
    (is_held ? validation : calibration).push_back(i);
  }
  return Holdout{.calibration = Subset(data, std::move(calibration)),
                 .validation = Subset(data, std::move(validation))};
}

}  // namespace graft
