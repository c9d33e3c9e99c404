// Helpers for code that Highway compiles once for each instruction set.

#if defined(GRAFT_RUNTIME_KERNELS_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_RUNTIME_KERNELS_VECTOR_INL_H_
#undef GRAFT_RUNTIME_KERNELS_VECTOR_INL_H_
#else
#define GRAFT_RUNTIME_KERNELS_VECTOR_INL_H_
#endif

#include <cstdint>

#include "hwy/highway.h"

// For lambdas in inner loops, which must see their callers' constants.
#define GRAFT_INLINE_LAMBDA __attribute__((always_inline)) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
inline constexpr FloatTag kF32;
inline constexpr hn::RebindToSigned<FloatTag> kI32;
using Integers = hn::Vec<decltype(kI32)>;
inline constexpr hn::Repartition<int16_t, FloatTag> kI16;
inline constexpr int64_t kLanes = hn::MaxLanes(kF32);

// Calls visit(index, count) for each vector's worth of [0, size). The count is
// the constant kLanes in all calls but a last one.
template <typename Visit>
HWY_INLINE void ForEachVector(int64_t size, const Visit& visit) {
  int64_t index = 0;
  for (; index + kLanes <= size; index += kLanes) visit(index, kLanes);
  if (index < size) visit(index, size - index);
}

// Adds to a pointer with one instruction. In an unrolled loop the compiler
// would instead keep each multiple of `step`, in more registers than there are.
template <typename T>
HWY_INLINE void Skip(T*& pointer, int64_t step) {
  pointer += step;
  asm("" : "+r"(pointer));
}

// Lanes from `count` on are zero.
template <typename D>
HWY_INLINE hn::Vec<D> LoadFirst(D d, const hn::TFromD<D>* from, int64_t count) {
  return count == kLanes ? hn::LoadU(d, from) : hn::LoadN(d, from, count);
}

template <typename D>
HWY_INLINE void StoreFirst(hn::Vec<D> v, D d, hn::TFromD<D>* to,
                           int64_t count) {
  if (count == kLanes) {
    hn::StoreU(v, d, to);
  } else {
    hn::StoreN(v, d, to, count);
  }
}

// As std::clamp, so that NaN stays NaN.
template <typename V>
HWY_INLINE V ClampKeepingNan(V v, V min, V max) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  // Given a NaN, these instructions return their second operand.
  return hn::Min(max, hn::Max(min, v));
#else
  return hn::IfThenElse(hn::IsNaN(v), v, hn::Min(max, hn::Max(min, v)));
#endif
}

}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // GRAFT_RUNTIME_KERNELS_VECTOR_INL_H_
