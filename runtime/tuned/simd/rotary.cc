#include "graft/runtime/tuned/simd/rotary.h"

#include <cstdint>

#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/tuned/simd/rotary.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::tuned::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
namespace simd = kernels::HWY_NAMESPACE;
using simd::Floats;
using simd::kF32;

void RotateRows(const RotaryKernel& kernel, void* const* data,
                kernels::Range rows) {
  const int64_t half = kernel.geometries.front().sizes.back() / 2;
  RowCursor cursor(kernel.geometries, rows.begin);
  for (int64_t row = rows.begin; row < rows.end; ++row, cursor.Next()) {
    const auto row_of = [&](size_t operand) {
      return static_cast<float*>(data[operand]) + cursor.offset(operand);
    };
    const float* x = row_of(0);
    const float* cos = row_of(1);
    const float* sin = row_of(2);
    float* to = row_of(3);
    simd::ForEachVector(half, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
      const auto load = [&](const float* from) GRAFT_INLINE_LAMBDA {
        return simd::LoadFirst(kF32, from + i, size);
      };
      const Floats a = load(x);
      const Floats b = load(x + half);
      simd::StoreFirst(hn::NegMulAdd(b, load(sin), hn::Mul(a, load(cos))), kF32,
                       to + i, size);
      simd::StoreFirst(
          hn::MulAdd(a, load(sin + half), hn::Mul(b, load(cos + half))), kF32,
          to + half + i, size);
    });
  }
}

}  // namespace
}  // namespace graft::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::tuned {

HWY_EXPORT(RotateRows);

void RotaryKernel::Run(void* const* data) const {
  const int64_t columns = geometries.front().sizes.back();
  kernels::ParallelForRows(
      geometries.front().count() / columns, columns, [&](kernels::Range rows) {
        HWY_DYNAMIC_DISPATCH(RotateRows)(*this, data, rows);
      });
}

}  // namespace graft::tuned
#endif  // HWY_ONCE
