// Activations on vectors of floats, each within 1e-6 of max(1, |exact value|).

#if defined(GRAFT_RUNTIME_KERNELS_ACTIVATION_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_RUNTIME_KERNELS_ACTIVATION_INL_H_
#undef GRAFT_RUNTIME_KERNELS_ACTIVATION_INL_H_
#else
#define GRAFT_RUNTIME_KERNELS_ACTIVATION_INL_H_
#endif

#include <numbers>

#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {

// first + x * (rest[0] + x * (rest[1] + ...)).
template <typename... Rest>
HWY_INLINE Floats Polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return hn::Set(kF32, first);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, hn::Set(kF32, first));
  }
}

// Adding this rounds a small float to an integer, left in the low bits.
inline constexpr float kRoundingShift = 0x1.8p23F;

// 2^n, given n + kRoundingShift + 127.
HWY_INLINE Floats PowerOfTwo(Floats biased) {
  return hn::BitCast(kF32, hn::ShiftLeft<23>(hn::BitCast(kI32, biased)));
}

// e^x for x <= 0. Unlike Highway's, it keeps NaN and makes no subnormals; it is
// also half as long.
HWY_INLINE Floats ExpOfNegative(Floats x) {
  const Floats shift = hn::Set(kF32, kRoundingShift + 127);
  const Floats biased =
      hn::MulAdd(x, hn::Set(kF32, std::numbers::log2e_v<float>), shift);
  const Floats n = hn::Sub(biased, shift);
  // ln 2 in two parts, of which the first multiplies n exactly.
  Floats r = hn::MulAdd(n, hn::Set(kF32, -0.693359375F), x);
  r = hn::MulAdd(n, hn::Set(kF32, 2.12194440e-4F), r);
  const Floats series = Polynomial(r, 1, 1, 1.0F / 2, 1.0F / 6, 1.0F / 24,
                                   1.0F / 120, 1.0F / 720);
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(kF32, -80)),
                            hn::Mul(series, PowerOfTwo(biased)));
}

// 1 + e^-x, which is 1 / sigmoid(x). It overflows to infinity, as it should.
HWY_INLINE Floats InverseSigmoid(Floats x) {
  const Floats exponent =
      ClampKeepingNan(hn::Mul(x, hn::Set(kF32, -std::numbers::log2e_v<float>)),
                      hn::Set(kF32, -100), hn::Set(kF32, 128));
  const Floats shift = hn::Set(kF32, kRoundingShift + 127);
  const Floats biased = hn::Add(exponent, shift);
  const Floats r = hn::Sub(exponent, hn::Sub(biased, shift));
  // A least-squares fit of 2^r, in two halves that do not wait for each other.
  const Floats square = hn::Mul(r, r);
  const Floats series = hn::MulAdd(
      Polynomial(square, 0.693146855F, 0.0555089347F, 0.00132186978F), r,
      Polynomial(square, 1, 0.240222373F, 0.00967174403F));
  return hn::MulAdd(series, PowerOfTwo(biased), hn::Set(kF32, 1));
}

HWY_INLINE Floats Hardsigmoid(Floats x) {
  return ClampKeepingNan(
      hn::Mul(hn::Add(x, hn::Set(kF32, 3)), hn::Set(kF32, 1.0F / 6)),
      hn::Zero(kF32), hn::Set(kF32, 1));
}

// With erfc by Abramowitz and Stegun's formula 7.1.26.
HWY_INLINE Floats Gelu(Floats x) {
  const Floats one = hn::Set(kF32, 1);
  const Floats t = hn::Div(
      one,
      Polynomial(hn::Abs(x), 1, 0.3275911F / std::numbers::sqrt2_v<float>));
  const Floats series = Polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F,
                                   -1.453152027F, 1.061405429F);
  const Floats half = hn::Set(kF32, 0.5F);
  const Floats bell = ExpOfNegative(hn::Mul(hn::Mul(x, half), hn::Neg(x)));
  const Floats tail = hn::Mul(hn::Mul(hn::Mul(t, half), series), bell);
  return hn::Mul(x, hn::IfNegativeThenElse(x, tail, hn::Sub(one, tail)));
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
HWY_INLINE Floats GeluTanh(Floats x) {
  constexpr float kGain =
      2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  const Floats slope = Polynomial(hn::Mul(x, x), kGain, kGain * 0.044715F);
  return hn::Div(x, InverseSigmoid(hn::Mul(x, slope)));
}

// x tanh(ln(1 + e^x)) is x n / (n + 2), with n = e^x (e^x + 2). For x > 0, both
// parts of the fraction are divided by e^2x, so that nothing overflows.
HWY_INLINE Floats Mish(Floats x) {
  const Floats two = hn::Set(kF32, 2);
  const Floats e = ExpOfNegative(hn::Neg(hn::Abs(x)));
  const Floats n = hn::IfNegativeThenElse(x, hn::Mul(e, hn::Add(e, two)),
                                          Polynomial(e, 1, 2));
  const Floats rest =
      hn::IfNegativeThenElse(x, two, hn::Mul(two, hn::Mul(e, e)));
  return hn::Mul(x, hn::Div(n, hn::Add(n, rest)));
}

// An activation of one kind, as a function of vectors.
template <Activation::Kind kKind>
class Activator {
 public:
  explicit Activator(const Activation& activation) : activation_(activation) {}

  HWY_INLINE Floats operator()(Floats x) const {
    using enum Activation::Kind;
    switch (kKind) {
      case kClamp:
        return ClampKeepingNan(x, hn::Set(kF32, activation_.min),
                               hn::Set(kF32, activation_.max));
      case kElu:
        return hn::IfThenElse(
            hn::Lt(x, hn::Zero(kF32)),
            hn::Mul(hn::Expm1(kF32, ClampKeepingNan(x, hn::Set(kF32, -80),
                                                    hn::Zero(kF32))),
                    hn::Set(kF32, activation_.slope)),
            x);
      case kGelu:
        return Gelu(x);
      case kGeluTanh:
        return GeluTanh(x);
      case kHardsigmoid:
        return Hardsigmoid(x);
      case kHardswish:
        return hn::Mul(x, Hardsigmoid(x));
      case kLeakyRelu:
        return hn::IfThenElse(hn::Gt(x, hn::Zero(kF32)), x,
                              hn::Mul(x, hn::Set(kF32, activation_.slope)));
      case kMish:
        return Mish(x);
      case kSigmoid:
        return hn::Div(hn::Set(kF32, 1), InverseSigmoid(x));
      case kSilu:
        return hn::Div(x, InverseSigmoid(x));
      case kTanh:
        break;
    }
    return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(kF32, x));
  }

 private:
  Activation activation_;
};

// Calls `use` with the Activator of `activation`, so that a loop in `use` is
// compiled once for each kind.
template <int kKind = 0, typename Use>
HWY_INLINE void WithActivation(const Activation& activation, const Use& use) {
  constexpr auto kTried = static_cast<Activation::Kind>(kKind);
  if (activation.kind == kTried) return use(Activator<kTried>(activation));
  if constexpr (kTried != Activation::kLastKind) {
    WithActivation<kKind + 1>(activation, use);
  }
}

}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // GRAFT_RUNTIME_KERNELS_ACTIVATION_INL_H_
