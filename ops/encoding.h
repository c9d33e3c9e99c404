// How numbers are stored: the one description that recipes, saved graphs, the
// Numeric Suite and the engine share.

#ifndef GRAFT_OPS_ENCODING_H_
#define GRAFT_OPS_ENCODING_H_

#include <cstdint>
#include <optional>

#include "graft/ir/type.h"

namespace graft {

struct ValueRange {
  float min = 0;
  float max = 0;
};

// The integers that a tensor is rounded to.
struct IntegerGrid {
  // All the integers of `dtype`, if it has 8 bits.
  static std::optional<IntegerGrid> Whole(DType dtype);

  bool operator==(const IntegerGrid&) const = default;

  DType dtype = DType::kUInt8;
  int64_t min = 0;
  int64_t max = 255;
  bool symmetric = false;  // Its zero point is 0.
};

// The integer q stands for (q - zero_point) * scale.
struct GridParameters {
  float scale = 1;
  int64_t zero_point = 0;
};

// Spreads `range`, widened to hold zero, over `grid`, as PyTorch does.
GridParameters FitGrid(ValueRange range, const IntegerGrid& grid);

// How the numbers of a tensor are stored.
struct Encoding {
  // The elements that share a scale and a zero point.
  enum class Granularity : uint8_t {
    kTensor,
    kChannel,  // Those with one index along `axis`.
    kRow,      // A run along the last axis: one token's features.
    kGroup,    // `group_size` neighbours in such a run.
  };

  // Floats of `dtype`, which have no scales.
  static Encoding Floats(DType dtype) { return {.grid = {.dtype = dtype}}; }

  DType element() const { return grid.dtype; }
  bool is_float() const { return IsFloatingPoint(element()); }
  bool operator==(const Encoding&) const = default;

  // Four-bit integers are int8 elements with bounds from -8 to 7.
  IntegerGrid grid = {};
  Granularity granularity = Granularity::kTensor;
  int64_t axis = 0;
  int64_t group_size = 0;
  // The scales are chosen on each call, from the tensor itself.
  bool dynamic = false;
};

}  // namespace graft

#endif  // GRAFT_OPS_ENCODING_H_
