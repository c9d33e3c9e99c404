#ifndef GRAFT_RUNTIME_KERNELS_REDUCE_H_
#define GRAFT_RUNTIME_KERNELS_REDUCE_H_

#include <cstdint>

namespace graft::kernels {

// From a contiguous [outer, length, inner] to [outer, inner]. NaN passes
// through each kind.
struct Reduction {
  enum class Kind : uint8_t {
    kSum,
    kSquares,  // Their sum.
    kSpread,   // The sum of the squared distances from the mean.
    kMaximum,
    kMinimum,
  };

  Kind kind = Kind::kSum;
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
  float divisor = 1;  // Of each result.
  const float* input = nullptr;
  float* output = nullptr;
  float* means = nullptr;  // Optional, for kSpread: like the output.
};

void Reduce(const Reduction& reduction);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_REDUCE_H_
