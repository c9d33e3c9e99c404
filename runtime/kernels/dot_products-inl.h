// The instructions of dot_products.h, for callers that have found them there.
//
// They are spelled in assembly so that they need no target of their own.
// Highway's would double the kernels' code, and still leave out the processors
// that have VNNI without VBMI, or without AVX-512.

#if defined(GRAFT_RUNTIME_KERNELS_DOT_PRODUCTS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_RUNTIME_KERNELS_DOT_PRODUCTS_INL_H_
#undef GRAFT_RUNTIME_KERNELS_DOT_PRODUCTS_INL_H_
#else
#define GRAFT_RUNTIME_KERNELS_DOT_PRODUCTS_INL_H_
#endif

#include <cstdint>

#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {

// Each of these takes and gives vectors of words, whatever the words hold.

// sum += four unsigned bytes of `a` times four signed ones of `b`.
HWY_INLINE Floats AddByteProducts(Floats sum, Floats a, Floats b) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
  return sum;
#else
  const hn::Repartition<int8_t, FloatTag> d;
  return hn::BitCast(kF32, hn::SumOfMulQuadAccumulate(
                               kI32, hn::BitCast(kBytes, a), hn::BitCast(d, b),
                               hn::BitCast(kI32, sum)));
#endif
}

// What a sum of AddByteProducts() starts from, if each unsigned byte is
// `offset` too high.
HWY_INLINE Floats CancelledOffsets(const int32_t* weight_sums, int32_t offset) {
  return hn::BitCast(
      kF32, hn::Mul(hn::LoadU(kI32, weight_sums), hn::Set(kI32, -offset)));
}

// sum += two int16 of `a` times two of `b`, wrapping around.
HWY_INLINE Floats AddShortProducts(Floats sum, Floats a, Floats b) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
  return sum;
#else
  return hn::BitCast(kF32,
                     hn::Add(hn::BitCast(kI32, sum),
                             hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, a),
                                                     hn::BitCast(kI16, b))));
#endif
}

// sum += two bfloat16 of `a` times two of `b`.
HWY_INLINE Floats AddBfloat16Products(Floats sum, Floats a, Floats b) {
#if HWY_TARGET == HWY_AVX3
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
#else
  return hn::Add(sum, hn::WidenMulPairwiseAdd(kF32, hn::BitCast(kHalves, a),
                                              hn::BitCast(kHalves, b)));
#endif
}

// The lanes of `low` and then of `high`, each rounded to the nearest bfloat16.
HWY_INLINE hn::Vec<decltype(kHalves)> ToBfloat16(Floats low, Floats high) {
#if HWY_TARGET == HWY_AVX3
  Floats both;
  asm("vcvtne2ps2bf16 %1, %2, %0"
      : "=v"(both.raw)
      : "v"(low.raw), "v"(high.raw));
  return hn::BitCast(kHalves, both);
#else
  return hn::OrderedDemote2To(kHalves, low, high);
#endif
}

HWY_INLINE hn::Vec<decltype(kBf16)> ToBfloat16(Floats x) {
  return hn::LowerHalf(kBf16, ToBfloat16(x, x));
}

}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // GRAFT_RUNTIME_KERNELS_DOT_PRODUCTS_INL_H_
