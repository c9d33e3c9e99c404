// Helpers for code that Highway compiles once for each instruction set.

#if defined(GRAFT_RUNTIME_KERNELS_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_RUNTIME_KERNELS_VECTOR_INL_H_
#undef GRAFT_RUNTIME_KERNELS_VECTOR_INL_H_
#else
#define GRAFT_RUNTIME_KERNELS_VECTOR_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "graft/runtime/kernels/operands.h"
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
inline constexpr hn::Repartition<uint8_t, FloatTag> kBytes;
inline constexpr hn::Repartition<hwy::bfloat16_t, FloatTag> kHalves;
inline constexpr hn::Rebind<hwy::bfloat16_t, FloatTag> kBf16;
inline constexpr hn::Rebind<hwy::float16_t, FloatTag> kF16;
inline constexpr int64_t kLanes = hn::MaxLanes(kF32);

// Calls visit(index, count) for each vector's worth of [0, size). The count is
// the constant kStep in all calls but a last one.
template <int64_t kStep = kLanes, typename Visit>
HWY_INLINE void ForEachVector(int64_t size, const Visit& visit) {
  int64_t index = 0;
  for (; index + kStep <= size; index += kStep) visit(index, kStep);
  if (index < size) visit(index, size - index);
}

// Calls visit(i) for each i below kCount, unrolled so that i is a constant.
template <int kCount, typename Visit>
HWY_INLINE void Unrolled(const Visit& visit) {
#pragma GCC unroll 32
  for (int i = 0; i < kCount; ++i) visit(i);
}

// Adds to a pointer with one instruction. In an unrolled loop the compiler
// would instead keep each multiple of `step`, in more registers than there are.
template <typename T>
HWY_INLINE void Skip(T*& pointer, int64_t step) {
  pointer += step;
  asm("" : "+r"(pointer));
}

// Hides where `v` came from. The compiler would merge a run of shuffles into
// far slower ones.
template <typename V>
HWY_INLINE V Opaque(V v) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  asm("" : "+v"(v.raw));
#endif
  return v;
}

// Whether part of a vector is loaded and stored as cheaply as a whole one.
inline constexpr bool kHasMasks = HWY_TARGET == HWY_AVX3;

// `count` is at most a vector's. Lanes from there on are zero.
template <typename D>
HWY_INLINE hn::Vec<D> LoadFirst(D d, const hn::TFromD<D>* from, int64_t count) {
  if (kHasMasks && !__builtin_constant_p(count)) {
    const hn::RebindToUnsigned<D> bits;
    return hn::BitCast(
        d, hn::MaskedLoad(
               hn::FirstN(bits, count), bits,
               reinterpret_cast<const hn::TFromD<decltype(bits)>*>(from)));
  }
  return count == hn::MaxLanes(d) ? hn::LoadU(d, from)
                                  : hn::LoadN(d, from, count);
}

template <typename D>
HWY_INLINE void StoreFirst(hn::Vec<D> v, D d, hn::TFromD<D>* to,
                           int64_t count) {
  if (kHasMasks && !__builtin_constant_p(count)) {
    const hn::RebindToUnsigned<D> bits;
    hn::BlendedStore(hn::BitCast(bits, v), hn::FirstN(bits, count), bits,
                     reinterpret_cast<hn::TFromD<decltype(bits)>*>(to));
  } else if (count == hn::MaxLanes(d)) {
    hn::StoreU(v, d, to);
  } else {
    hn::StoreN(v, d, to, count);
  }
}

// The sum of all lanes of term(index, count), for each vector's worth of
// [0, size). Its error does not grow with the size.
template <typename Term>
HWY_INLINE double SumOver(int64_t size, const Term& term) {
  constexpr int64_t kBlock = 32 * kLanes;
  double total = 0;
  for (int64_t start = 0; start < size; start += kBlock) {
    Floats sum = hn::Zero(kF32);
    ForEachVector(std::min(kBlock, size - start),
                  [&](int64_t i, int64_t count) GRAFT_INLINE_LAMBDA {
                    sum = hn::Add(sum, term(start + i, count));
                  });
    total += hn::ReduceSum(kF32, sum);
  }
  return total;
}

HWY_INLINE Floats LoadAsFloats(const float* from, int64_t count) {
  return LoadFirst(kF32, from, count);
}

HWY_INLINE Floats LoadAsFloats(const hwy::bfloat16_t* from, int64_t count) {
  return hn::PromoteTo(kF32, LoadFirst(kBf16, from, count));
}

HWY_INLINE Floats LoadAsFloats(const hwy::float16_t* from, int64_t count) {
  return hn::PromoteTo(kF32, LoadFirst(kF16, from, count));
}

// Calls `use` with `data` as a pointer to floats of the kind `element`.
template <typename Use>
HWY_INLINE void WithFloats(Element element, const void* data, const Use& use) {
  if (element == Element::kBfloat16) {
    use(static_cast<const hwy::bfloat16_t*>(data));
  } else if (element == Element::kFloat16) {
    use(static_cast<const hwy::float16_t*>(data));
  } else {
    use(static_cast<const float*>(data));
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
