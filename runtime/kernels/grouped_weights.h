// A linear layer whose weights are 4- or 8-bit integers, with a scale for each
// group of neighbours in a row. They stay that small while it runs.

#ifndef GRAFT_RUNTIME_KERNELS_GROUPED_WEIGHTS_H_
#define GRAFT_RUNTIME_KERNELS_GROUPED_WEIGHTS_H_

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/parallel.h"

namespace graft::kernels {

struct GroupedWeights {
  // Both are contiguous, and are read until the next are asked for.
  struct Rows {
    const int8_t* integers;  // [rows, groups * group_size].
    const float* scales;     // [rows, groups].
  };

  int64_t in_channels = 0;
  int64_t out_channels = 0;
  int64_t group_size = 32;   // The last group of a row may be short.
  bool four_bits = false;    // The integers lie from -8 to 7.
  bool half_scales = false;  // float16 holds every scale exactly.
  // If positive, the input is rounded to int8 in blocks of this size, as a
  // BlockRounding of ops/groups.h says, and each block's sum is exact. One of
  // the two sizes then divides the other.
  int64_t block_size = 0;
  const float* bias = nullptr;  // Optional.
};

// The layer takes Images::OfRows() of float32. `read` gives the rows of some
// output channels.
std::unique_ptr<Convolution> PackGroupedWeights(
    const GroupedWeights& weights,
    absl::FunctionRef<GroupedWeights::Rows(Range)> read);

// What such a layer makes of a row of `count` floats, as floats again.
void RoundInBlocks(const float* from, int64_t count, int64_t block_size,
                   float* to);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_GROUPED_WEIGHTS_H_
