#include "graft/ops/encoding.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace graft {

std::optional<IntegerGrid> IntegerGrid::Whole(DType dtype) {
  if (dtype == DType::kUInt8 || dtype == DType::kQUInt8)
    return IntegerGrid{dtype, 0, 255};
  if (dtype == DType::kInt8 || dtype == DType::kQInt8)
    return IntegerGrid{dtype, -128, 127};
  return std::nullopt;
}

GridParameters FitGrid(ValueRange range, const IntegerGrid& grid) {
  const double low = std::min(range.min, 0.0F);
  const double high = std::max(range.max, 0.0F);
  const double span = grid.symmetric ? 2 * std::max(-low, high) : high - low;
  const float scale = std::max(
      static_cast<float>(span / static_cast<double>(grid.max - grid.min)),
      std::numeric_limits<float>::epsilon());
  if (grid.symmetric) return {.scale = scale};
  const int64_t below_zero = std::llrint(static_cast<float>(-low) / scale);
  return {.scale = scale,
          .zero_point = std::min(grid.min + below_zero, grid.max)};
}

}  // namespace graft
