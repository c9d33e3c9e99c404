// The matrix product at the heart of every convolution, and of attention.

#ifndef GRAFT_RUNTIME_KERNELS_MULTIPLY_H_
#define GRAFT_RUNTIME_KERNELS_MULTIPLY_H_

#include <cstdint>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/staging.h"

namespace graft::kernels {

// Rows are multiplied this many at a time.
inline constexpr int64_t kTileRows = 6;

// Words in one vector of this processor.
int64_t VectorWidth();

// The right-hand matrix is packed in panels: [depth][PanelWidth()] each.
inline int64_t PanelWidth() { return 2 * VectorWidth(); }

// Two products of bytes are added in 16 bits, where 2 * 255 * 64 just fits.
inline constexpr int kLargestQuadWeight = 64;

// sums = initial + rows x panel.
struct PanelProduct {
  // Of the rows. The panel's factors have the same size, and are signed.
  Staged form = Staged::kFloats;

  // The left-hand matrix is read where it lies. Row i is the `run_length` words
  // at rows[i] + runs[0], then those at rows[i] + runs[1], and so on.
  const Word* const* rows = nullptr;
  int64_t row_count = 0;
  const int64_t* runs = nullptr;
  int64_t run_count = 1;
  int64_t run_length = 0;

  const Word* panel = nullptr;
  // How many of its columns are wanted. Whole vectors are written.
  int64_t columns = 0;
  // Optional: a panel of the same size, to bring into the cache meanwhile.
  const Word* next_panel = nullptr;
  bool next_is_narrow = false;  // It has 8-bit factors, for Widen().

  const Word* initial = nullptr;  // Optional. With a stride of 0, a bias.
  int64_t initial_stride = 0;
  Word* sums = nullptr;
  int64_t sums_stride = 0;

  // Optional, for floats: the common epilogue, applied in registers.
  const float* residual = nullptr;
  int64_t residual_stride = 0;
  const Activation* clamp = nullptr;
};

void Multiply(const PanelProduct& product);

// Makes a panel of `depth` from one whose integer factors have 8 bits, not 16.
void Widen(const Word* narrow, int64_t depth, Word* panel);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_MULTIPLY_H_
