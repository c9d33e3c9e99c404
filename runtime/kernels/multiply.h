// The matrix product at the heart of every convolution, and of attention.

#ifndef GRAFT_RUNTIME_KERNELS_MULTIPLY_H_
#define GRAFT_RUNTIME_KERNELS_MULTIPLY_H_

#include <cstdint>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/kernels/staging.h"

namespace graft::kernels {

// Rows are multiplied this many at a time.
inline constexpr int64_t kTileRows = 6;

// Words in one vector of this processor.
int64_t VectorWidth();

// The right-hand matrix is packed in panels: [depth][PanelWidth()] each.
inline int64_t PanelWidth() { return 2 * VectorWidth(); }

// Columns are multiplied this many at a time: one panel, or two where there are
// 32 vector registers.
int64_t TileWidth();

// Without dot products, two products of bytes are added in 16 bits, where
// 2 * 255 * 64 just fits.
inline constexpr int kLargestQuadWeight = 64;

// sums = initial + rows x panels.
struct PanelProduct {
  // Of the rows. The panels' factors have the same size, and are signed.
  Staged form = Staged::kFloats;
  bool integer_dot_products = false;  // Whether to use them.
  // For Staged::kFloats, the factors may instead have 16 bits, two to a word.
  Element factors = Element::kFloat;

  // The left-hand matrix is read where it lies. Row i is the `run_length` words
  // at rows[i] + runs[0], then those at rows[i] + runs[1], and so on.
  const Word* const* rows = nullptr;
  int64_t row_count = 0;
  const int64_t* runs = nullptr;
  int64_t run_count = 1;
  int64_t run_length = 0;

  const Word* panel = nullptr;
  int64_t panel_stride = 0;  // From one panel to the next.
  // At most TileWidth(). Whole vectors of sums are written.
  int64_t columns = 0;
  // Optional: panels of the same size, to bring into the cache meanwhile.
  const Word* next_panel = nullptr;
  int64_t next_panel_stride = 0;
  bool next_is_narrow = false;  // Their factors have half the size.

  const Word* initial = nullptr;  // Optional.
  int64_t initial_stride = 0;
  // Or else, optionally, integer sums start from -offset times these.
  const int32_t* column_sums = nullptr;
  int32_t offset = 0;

  Word* sums = nullptr;
  int64_t sums_stride = 0;
  // If set, the sums are finished instead of stored, as the block of the output
  // that starts at this row and column.
  const Finishing* finishing = nullptr;
  int64_t first_row = 0;
  int64_t first_column = 0;
};

void Multiply(const PanelProduct& product);

// Makes a panel of `depth` from one whose integer factors have 8 bits, not 16.
void Widen(const Word* narrow, int64_t depth, Word* panel);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_MULTIPLY_H_
