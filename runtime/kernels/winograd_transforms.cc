#include "graft/runtime/kernels/winograd_transforms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "graft/runtime/kernels/buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/winograd_transforms.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

// The arithmetic of one type of lane, on vectors that hold words.
template <typename T>
struct Arithmetic {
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

// Transforms the columns of a kSide x kSide tile and then its rows, for each
// vector of `words`. The outputs are transformed to a smaller tile.
template <typename T, int kSide, bool kOutput>
void Transform(const Word* from, int64_t from_row, int64_t from_column,
               int64_t words, Word* to, int64_t to_stride) {
  using Math = Arithmetic<T>;
  using V = typename Math::V;
  constexpr int kKept = kOutput ? kSide - 2 : kSide;
  const auto apply = [](V(&line)[kSide]) GRAFT_INLINE_LAMBDA {
    kOutput ? Math::Output(line) : Math::Input(line);
  };
  for (int64_t word = 0; word < words; word += kLanes) {
    V half[kKept][kSide];
    V line[kSide];
    const Word* column = from + word;
    for (int x = 0; x < kSide; ++x, column += from_column) {
#pragma GCC unroll 6
      for (int y = 0; y < kSide; ++y) {
        line[y] =
            hn::BitCast(Math::kTag, hn::LoadU(kF32, column + y * from_row));
      }
      apply(line);
#pragma GCC unroll 6
      for (int y = 0; y < kKept; ++y) half[y][x] = line[y];
    }
    Word* row = to + word;
    for (int y = 0; y < kKept; ++y, row += kKept * to_stride) {
#pragma GCC unroll 6
      for (int x = 0; x < kSide; ++x) line[x] = half[y][x];
      apply(line);
#pragma GCC unroll 6
      for (int x = 0; x < kKept; ++x) {
        if constexpr (kOutput) line[x] = Math::template Unscale<kKept>(line[x]);
        hn::Store(hn::BitCast(kF32, line[x]), kF32, row + x * to_stride);
      }
    }
  }
}

template <typename Integer, bool kOutput>
auto TransformFor(const WinogradTransforms& kind) {
  if (kind.integer) {
    return kind.tile == 2 ? Transform<Integer, 4, kOutput>
                          : Transform<Integer, 6, kOutput>;
  }
  return kind.tile == 2 ? Transform<float, 4, kOutput>
                        : Transform<float, 6, kOutput>;
}

void InputTile(const WinogradTransforms& kind, const Word* pixels,
               int64_t row_stride, int64_t pixel_stride, int64_t words,
               Word* points, int64_t point_stride) {
  TransformFor<int16_t, false>(kind)(pixels, row_stride, pixel_stride, words,
                                     points, point_stride);
}

void OutputTile(const WinogradTransforms& kind, const Word* points,
                int64_t point_stride, int64_t words, Word* sums) {
  TransformFor<int32_t, true>(kind)(points, kind.side() * point_stride,
                                    point_stride, words, sums, words);
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(InputTile);
HWY_EXPORT(OutputTile);

std::array<std::array<double, 3>, 6> WinogradTransforms::WeightMatrix() const {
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
    const Word* points, int64_t point_stride) const {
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
    g[i] = points[(rows[i / 3] * side() + rows[i % 3]) * point_stride];
  }
  for (int i = 0; i < 3; ++i) solve(&g[3 * i], 1);
  for (int i = 0; i < 3; ++i) solve(&g[i], 3);
  // A pruned weight must be 0 again, since that decides between NaN and
  // infinity.
  const auto [low, high] = std::ranges::minmax(g);
  const double noise = 1e-6 * std::max(-low, high);
  std::array<float, 9> taps;
  std::ranges::transform(g, taps.begin(), [&](double weight) {
    return std::abs(weight) < noise ? 0 : static_cast<float>(weight);
  });
  return taps;
}

void WinogradTransforms::TransformInput(const Word* pixels, int64_t row_stride,
                                        int64_t pixel_stride, int64_t words,
                                        Word* points,
                                        int64_t point_stride) const {
  HWY_DYNAMIC_DISPATCH(InputTile)(*this, pixels, row_stride, pixel_stride,
                                  words, points, point_stride);
}

void WinogradTransforms::TransformOutput(const Word* points,
                                         int64_t point_stride, int64_t words,
                                         Word* sums) const {
  HWY_DYNAMIC_DISPATCH(OutputTile)(*this, points, point_stride, words, sums);
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
