// Conversions between vectors of floats and of 8-bit integers.

#if defined(GRAFT_RUNTIME_KERNELS_QUANTIZATION_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_RUNTIME_KERNELS_QUANTIZATION_INL_H_
#undef GRAFT_RUNTIME_KERNELS_QUANTIZATION_INL_H_
#else
#define GRAFT_RUNTIME_KERNELS_QUANTIZATION_INL_H_
#endif

#include <bit>
#include <cstdint>

#include "graft/runtime/kernels/activation-inl.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {

inline constexpr hn::Rebind<uint8_t, FloatTag> kU8;

// Reads either 8-bit type as levels: integers less their zero point.
class LevelReader {
 public:
  HWY_INLINE LevelReader(Element element, const Quantization& quantization)
      : flip_(TopBitOf(element)),
        zero_point_(quantization.zero_point + flip_) {}

  HWY_INLINE Integers operator()(const uint8_t* from, int64_t count) const {
    return Read(kI32, from, count);
  }
  // Twice as many, in 16 bits.
  HWY_INLINE hn::Vec<decltype(kI16)> Pairs(const uint8_t* from,
                                           int64_t count) const {
    return Read(kI16, from, count);
  }

 private:
  template <typename D>
  HWY_INLINE hn::Vec<D> Read(D d, const uint8_t* from, int64_t count) const {
    const hn::Rebind<uint8_t, D> bytes;
    return hn::Sub(hn::Xor(hn::PromoteTo(d, LoadFirst(bytes, from, count)),
                           hn::Set(d, flip_)),
                   hn::Set(d, zero_point_));
  }

  int32_t flip_;
  int32_t zero_point_;
};

HWY_INLINE hn::Vec<decltype(kU8)> LowBytes(Integers words) {
  return hn::TruncateTo(kU8,
                        hn::BitCast(hn::RebindToUnsigned<FloatTag>(), words));
}

// Rounds with ties to even. What is too low for 32 bits becomes their lowest.
HWY_INLINE Integers NearestLevel(Floats x) {
#if HWY_ARCH_X86
  return hn::NearestIntInRange(kI32, x);
#else
  return hn::NearestInt(x);
#endif
}

// Rounds floats to levels, and adds `offset`.
class Quantizer {
 public:
  HWY_INLINE Quantizer(const Quantization& quantization, int32_t offset)
      : inverse_scale_(hn::Set(kF32, quantization.inverse())),
        min_(hn::Set(kF32, quantization.min - quantization.zero_point)),
        max_(hn::Set(kF32, quantization.max - quantization.zero_point)),
        offset_(
            hn::Set(kI32, offset - std::bit_cast<int32_t>(kRoundingShift))) {}

  HWY_INLINE Integers operator()(Floats x) const {
    const Floats level = hn::Clamp(hn::Mul(x, inverse_scale_), min_, max_);
    const Floats rounded = hn::Add(level, hn::Set(kF32, kRoundingShift));
    return hn::Add(hn::BitCast(kI32, rounded), offset_);
  }

 private:
  Floats inverse_scale_;
  Floats min_;
  Floats max_;
  Integers offset_;
};

}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // GRAFT_RUNTIME_KERNELS_QUANTIZATION_INL_H_
