// The last step of a kernel: from its sums to the caller's output.

#ifndef GRAFT_RUNTIME_KERNELS_FINISH_H_
#define GRAFT_RUNTIME_KERNELS_FINISH_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/parallel.h"

namespace graft::kernels {

// So many more scales and biases than columns may be read.
inline constexpr int64_t kSpareColumns = 64;
inline constexpr int64_t kMostFinishedColumns = 160;

// What one call does to each sum: epilogue(sum * scale + bias).
struct Finishing {
  // For float32 sums.
  static Finishing OfFloats(const float* bias, const Epilogue& epilogue);
  // For int32 sums, whose scale is `input_step` times their column's.
  static Finishing OfIntegers(const float* scales, float input_step,
                              const float* bias, const Epilogue& epilogue);

  const float* scales = nullptr;  // Null for float32 sums.
  const float* bias = nullptr;
  Epilogue epilogue = {};
  // Further factors of the scales, the bias, the residual and an 8-bit output.
  float scales_gain = 1;
  float bias_gain = 1;
  float residual_gain = 1;
  float output_gain = 1;
};

// Finishes some rows of the output, from their sums.
using FinishRows =
    absl::FunctionRef<void(const Word* sums, int64_t stride, Range rows)>;

// Calls `use` with the function that finishes `columns`, of which there are at
// most kMostFinishedColumns.
void WithFinishRows(const Finishing& finishing, Range columns,
                    absl::FunctionRef<void(FinishRows)> use);

// Finishes a whole output, from a contiguous matrix that may be the output too.
void FinishAll(const Finishing& finishing, const Word* sums, int64_t rows,
               int64_t columns);

// True if none of them is an infinity or a NaN.
bool AreFinite(const float* values, int64_t count);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_FINISH_H_
