// The layout and the inner loops of a layer with grouped weights.

#ifndef GRAFT_RUNTIME_KERNELS_GROUPED_PRODUCT_H_
#define GRAFT_RUNTIME_KERNELS_GROUPED_PRODUCT_H_

#include <cstdint>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/matrix.h"
#include "graft/runtime/kernels/parallel.h"

namespace graft::kernels {

// A row is cut into units, each of which has one scale of the weights and one
// of the input.
//
// In a panel, a unit is its weights and then a scale for each column. A weight
// is stored plus offset(), and a word has four neighbours of one column; in
// four bits, it has the next four in the upper halves of its bytes.
//
// In a rounded row, a unit is its int8 levels, then an int32 that cancels
// offset(), and then its scale.
struct GroupedLayout {
  static constexpr int64_t kStep = 8;  // Weights of a column in one step.

  int32_t offset() const { return four_bits ? 8 : 128; }
  int64_t units() const { return CeilDiv(depth, unit); }
  int64_t steps() const { return CeilDiv(unit, kStep); }
  int64_t step_words() const { return panel_width * (four_bits ? 1 : 2); }
  int64_t unit_words() const {
    return steps() * step_words() + panel_width / (half_scales ? 2 : 1);
  }
  int64_t panel_words() const { return units() * unit_words(); }
  int64_t row_words() const { return units() * (2 * steps() + 2); }
  // Whether a rounded row of the one serves the other.
  bool RoundsAs(const GroupedLayout& other) const {
    return unit == other.unit && block_size == other.block_size &&
           four_bits == other.four_bits;
  }

  int64_t depth = 0;
  int64_t unit = 0;
  int64_t block_size = 0;  // Of the input's rounding: a multiple of the unit.
  int64_t panel_width = 0;
  bool four_bits = false;
  bool half_scales = false;
  bool dot_products = false;  // Whether to use them.
};

// Writes the rounded form of one row.
void RoundRow(const GroupedLayout& layout, const float* from, Word* to);

// The products of `count` rounded rows with the columns of one panel.
void MultiplyRounded(const GroupedLayout& layout, const Word* rows,
                     int64_t count, const Word* panel, float* sums,
                     int64_t stride);

// Makes one float panel of `panel`.
void DecodePanel(const GroupedLayout& layout, const Word* panel, float* to);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_GROUPED_PRODUCT_H_
