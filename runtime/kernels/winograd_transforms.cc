#include "graft/runtime/kernels/winograd_transforms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/multiply.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/winograd_transforms.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/dot_products-inl.h"
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

// The arithmetic of one type of lane, on vectors that hold words.
template <typename T>
struct Lines {
  static constexpr hn::Repartition<T, FloatTag> kTag{};
  static constexpr bool kInteger = std::is_integral_v<T>;
  static constexpr T kA = kInteger ? 1 : kWinogradFloatA;
  static constexpr T kB = kInteger ? 2 : kWinogradFloatB;
  using V = hn::Vec<decltype(kTag)>;

  // factor * x + y.
  static HWY_INLINE V Axpy(T factor, V x, V y) {
    return hn::MulAdd(hn::Set(kTag, factor), x, y);
  }
  static HWY_INLINE V Times(T factor, V x) {
    return hn::Mul(hn::Set(kTag, factor), x);
  }

  // B^T d, in place.
  static HWY_INLINE void Input(V (&d)[4]) {
    const V middle = d[1];
    d[0] = hn::Sub(d[0], d[2]);
    d[3] = hn::Sub(d[3], middle);
    d[1] = hn::Add(middle, d[2]);
    d[2] = hn::Sub(d[2], middle);
  }
  static HWY_INLINE void Input(V (&d)[6]) {
    constexpr T kAA = kA * kA;
    constexpr T kBB = kB * kB;
    const V even_a = Axpy(-kBB, d[2], d[4]);
    const V odd_a = Axpy(-kBB, d[1], d[3]);
    const V even_b = Axpy(-kAA, d[2], d[4]);
    const V odd_b = Axpy(-kAA, d[1], d[3]);
    d[0] = Axpy(kAA * kBB, d[0], Axpy(-kAA - kBB, d[2], d[4]));
    d[5] = Axpy(kAA * kBB, d[1], Axpy(-kAA - kBB, d[3], d[5]));
    d[1] = Axpy(kA, odd_a, even_a);
    d[2] = Axpy(-kA, odd_a, even_a);
    d[3] = Axpy(kB, odd_b, even_b);
    d[4] = Axpy(-kB, odd_b, even_b);
  }

  // A^T m, in all but the last two places.
  static HWY_INLINE void Output(V (&m)[4]) {
    m[0] = hn::Add(m[0], hn::Add(m[1], m[2]));
    m[1] = hn::Add(m[3], hn::Sub(m[1], m[2]));
  }
  static HWY_INLINE void Output(V (&m)[6]) {
    const V even_a = hn::Add(m[1], m[2]);
    const V odd_a = hn::Sub(m[1], m[2]);
    const V even_b = hn::Add(m[3], m[4]);
    const V odd_b = hn::Sub(m[3], m[4]);
    m[0] = hn::Add(m[0], hn::Add(even_a, even_b));
    m[1] = Axpy(kB, odd_b, Times(kA, odd_a));
    m[2] = Axpy(kB * kB, even_b, Times(kA * kA, even_a));
    // The last row of the integer G lacks a factor of 4, to fit 16 bits.
    m[3] = Axpy(kB * kB * kB, odd_b,
                Axpy(kA * kA * kA, odd_a, Times(kInteger ? 4 : 1, m[5])));
  }

  // Divides by the square of the integer G's scale: 4, or 576 = 9 * 64.
  template <int kTile>
  static HWY_INLINE V Unscale(V sum) {
    if constexpr (!kInteger) {
      return sum;
    } else if constexpr (kTile == 2) {
      return hn::ShiftRight<2>(sum);
    } else {
      constexpr int32_t kInverseOfNine = 954437177;
      static_assert(uint32_t{9} * kInverseOfNine == 1);
      return hn::ShiftRight<6>(Times(kInverseOfNine, sum));
    }
  }
};

// Transforms the columns of a kSide x kSide tile and then its rows, from
// read(index) to write(index, vector). Outputs become a smaller tile.
template <typename T, int kSide, bool kOutput, typename Read, typename Write>
HWY_INLINE void Transform(const Read& read, const Write& write) {
  using Math = Lines<T>;
  using V = typename Math::V;
  constexpr int kKept = kOutput ? kSide - 2 : kSide;
  const auto apply = [](V(&line)[kSide]) GRAFT_INLINE_LAMBDA {
    kOutput ? Math::Output(line) : Math::Input(line);
  };
  V half[kKept][kSide];
  V line[kSide];
  for (int x = 0; x < kSide; ++x) {
    Unrolled<kSide>([&](int y)
                        GRAFT_INLINE_LAMBDA { line[y] = read(y * kSide + x); });
    apply(line);
    Unrolled<kKept>([&](int y) GRAFT_INLINE_LAMBDA { half[y][x] = line[y]; });
  }
  for (int y = 0; y < kKept; ++y) {
    Unrolled<kSide>([&](int x) GRAFT_INLINE_LAMBDA { line[x] = half[y][x]; });
    apply(line);
    Unrolled<kKept>([&](int x)
                        GRAFT_INLINE_LAMBDA { write(y * kKept + x, line[x]); });
  }
}

template <int kSide>
void InputLevels(const WinogradTransforms::Pixels& pixels, Word* points,
                 int64_t point_stride) {
  const hn::Rebind<uint8_t, decltype(kI16)> d;
  const auto zero = hn::Set(kI16, static_cast<int16_t>(pixels.zero_point));
  for (int64_t i = 0; i < pixels.channels; i += 2 * kLanes, points += kLanes) {
    Transform<int16_t, kSide, false>(
        [&](int pixel) GRAFT_INLINE_LAMBDA {
          const auto* from = static_cast<const uint8_t*>(pixels.data[pixel]);
          return hn::Sub(hn::PromoteTo(kI16, hn::LoadU(d, from + i)), zero);
        },
        [&](int point, auto levels) GRAFT_INLINE_LAMBDA {
          hn::Store(hn::BitCast(kF32, levels), kF32,
                    points + point * point_stride);
        });
  }
}

template <int kSide, typename From, bool kToBfloat16>
void InputFloats(const WinogradTransforms::Pixels& pixels, Word* points,
                 int64_t point_stride) {
  for (int64_t i = 0; i < pixels.channels; i += kLanes) {
    Transform<float, kSide, false>(
        [&](int pixel) GRAFT_INLINE_LAMBDA {
          return LoadAsFloats(static_cast<const From*>(pixels.data[pixel]) + i,
                              kLanes);
        },
        [&](int point, Floats x) GRAFT_INLINE_LAMBDA {
          Word* to = points + point * point_stride;
          if constexpr (kToBfloat16) {
            hn::Store(ToBfloat16(x), kBf16,
                      reinterpret_cast<hwy::bfloat16_t*>(to) + i);
          } else {
            hn::Store(x, kF32, to + i);
          }
        });
  }
}

template <typename From>
auto FloatInputFor(const WinogradTransforms& kind) {
  if (kind.arithmetic == Arithmetic::kBfloat16) {
    return InputFloats<4, From, true>;
  }
  return kind.tile == 2 ? InputFloats<4, From, false>
                        : InputFloats<6, From, false>;
}

void InputTile(const WinogradTransforms& kind,
               const WinogradTransforms::Pixels& pixels, Word* points,
               int64_t point_stride) {
  const auto transform = pixels.element == Element::kFloat
                             ? FloatInputFor<float>(kind)
                         : pixels.element == Element::kBfloat16
                             ? FloatInputFor<hwy::bfloat16_t>(kind)
                         : kind.tile == 2 ? InputLevels<4>
                                          : InputLevels<6>;
  transform(pixels, points, point_stride);
}

template <typename T, int kTile>
void OutputSums(const Word* points, int64_t point_stride, int64_t words,
                Word* sums) {
  for (int64_t i = 0; i < words; i += kLanes) {
    Transform<T, kTile + 2, true>(
        [&](int point) GRAFT_INLINE_LAMBDA {
          return hn::BitCast(Lines<T>::kTag,
                             hn::Load(kF32, points + point * point_stride + i));
        },
        [&](int pixel, auto sum) GRAFT_INLINE_LAMBDA {
          hn::Store(hn::BitCast(kF32, Lines<T>::template Unscale<kTile>(sum)),
                    kF32, sums + pixel * words + i);
        });
  }
}

void OutputTile(const WinogradTransforms& kind, const Word* points,
                int64_t point_stride, int64_t words, Word* sums) {
  const auto transform =
      kind.arithmetic == Arithmetic::kInt8
          ? (kind.tile == 2 ? OutputSums<int32_t, 2> : OutputSums<int32_t, 4>)
          : (kind.tile == 2 ? OutputSums<float, 2> : OutputSums<float, 4>);
  transform(points, point_stride, words, sums);
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(InputTile);
HWY_EXPORT(OutputTile);

std::array<std::array<double, 3>, 6> WinogradTransforms::WeightMatrix() const {
  const bool integer = arithmetic == Arithmetic::kInt8;
  // The row of point p is (1, p, p^2) over the product of its distances to the
  // other points.
  const auto row = [](double point, double factor) {
    return std::array{factor, factor * point, factor * point * point};
  };
  if (tile == 2) {
    const double scale = integer ? 2 : 1;
    return {
        row(0, scale), row(1, scale / 2), row(-1, scale / 2), {0, 0, scale}};
  }
  const double a = integer ? 1 : kWinogradFloatA;
  const double b = integer ? 2 : kWinogradFloatB;
  const double scale = integer ? 24 : 1;
  const double at_a = scale / (2 * a * a * (a * a - b * b));
  const double at_b = scale / (2 * b * b * (b * b - a * a));
  return {row(0, scale / (a * a * b * b)),
          row(a, at_a),
          row(-a, at_a),
          row(b, at_b),
          row(-b, at_b),
          {0, 0, integer ? scale / 4 : scale}};
}

std::array<float, 9> WinogradTransforms::RecoverWeights(
    absl::FunctionRef<float(int64_t point)> transformed) const {
  // The rows of 0 and of infinity hold one weight each, and any other gives the
  // third.
  const auto matrix = WeightMatrix();
  const std::array<int64_t, 3> rows = {0, 1, side() - 1};
  const auto solve = [&](double* three, int stride) {
    const double first = three[0] /= matrix[0][0];
    const double last = three[2 * stride] /= matrix[rows[2]][2];
    three[stride] =
        (three[stride] - matrix[1][0] * first - matrix[1][2] * last) /
        matrix[1][1];
  };
  std::array<double, 9> g;
  for (int i = 0; i < 9; ++i) {
    g[i] = transformed(rows[i / 3] * side() + rows[i % 3]);
  }
  for (int i = 0; i < 3; ++i) solve(&g[3 * i], 1);
  for (int i = 0; i < 3; ++i) solve(&g[i], 3);
  // A pruned weight must be 0 again, since that decides between NaN and
  // infinity.
  const auto [low, high] = std::ranges::minmax(g);
  const double noise = (arithmetic == Arithmetic::kBfloat16 ? 2e-2 : 1e-6) *
                       std::max(-low, high);
  std::array<float, 9> taps;
  std::ranges::transform(g, taps.begin(), [&](double weight) {
    return std::abs(weight) < noise ? 0 : static_cast<float>(weight);
  });
  return taps;
}

int64_t WinogradTransforms::ChannelsPerStep() const {
  return VectorWidth() * (arithmetic == Arithmetic::kInt8 ? 2 : 1);
}

void WinogradTransforms::TransformInput(const Pixels& pixels, Word* points,
                                        int64_t point_stride) const {
  HWY_DYNAMIC_DISPATCH(InputTile)(*this, pixels, points, point_stride);
}

void WinogradTransforms::TransformOutput(const Word* points,
                                         int64_t point_stride, int64_t words,
                                         Word* sums) const {
  HWY_DYNAMIC_DISPATCH(OutputTile)(*this, points, point_stride, words, sums);
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
