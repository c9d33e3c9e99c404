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
  HWY_INLINE LevelReader(Element element, const Quantization& quantization) {
    // With its top bit flipped, an int8 is the uint8 that is 128 greater.
    const int32_t flip = element == Element::kInt8 ? 128 : 0;
    flip_ = hn::Set(kI32, flip);
    zero_point_ = hn::Set(kI32, quantization.zero_point + flip);
  }

  HWY_INLINE Integers operator()(const uint8_t* from, int64_t count) const {
    const Integers bytes = hn::PromoteTo(kI32, LoadFirst(kU8, from, count));
    return hn::Sub(hn::Xor(bytes, flip_), zero_point_);
  }

 private:
  Integers flip_;
  Integers zero_point_;
};

// Rounds floats to levels, and adds `offset`.
class Quantizer {
 public:
  HWY_INLINE Quantizer(const Quantization& quantization, int32_t offset)
      : inverse_scale_(hn::Set(kF32, 1 / quantization.scale)),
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
