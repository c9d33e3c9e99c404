#ifndef GRAFT_RUNTIME_TUNED_SIMD_RANGE_H_
#define GRAFT_RUNTIME_TUNED_SIMD_RANGE_H_

#include <cstdint>

#include "graft/runtime/kernels/operands.h"

namespace graft::tuned {

// The parameters that quantized_decomposed.choose_qparams gives `count` floats,
// for integers from `min` to `max`. If one of the floats is NaN, so is the
// scale.
kernels::Quantization ChooseQuantization(const float* values, int64_t count,
                                         int32_t min, int32_t max,
                                         float smallest_scale);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_SIMD_RANGE_H_
