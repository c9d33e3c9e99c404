#include "graft/runtime/tuned/simd/pointwise.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/tuned/simd/pointwise.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/quantization-inl.h"
#include "hwy/highway.h"

#ifndef GRAFT_RUNTIME_TUNED_SIMD_POINTWISE_TILE_
#define GRAFT_RUNTIME_TUNED_SIMD_POINTWISE_TILE_
namespace graft::tuned {
namespace {

constexpr int64_t kTileSize = 1024;

// A rectangle of the last two axes.
struct Tile {
  int64_t size() const { return rows * columns; }

  int64_t matrix;  // The row-major number of the indices before those.
  int64_t row;
  int64_t column;
  int64_t rows;
  int64_t columns;
};

// One operand's part of a tile.
struct Patch {
  Patch(const Format& format, void* data, const Tile& tile)
      : row_stride(format.geometry.strides.end()[-2]),
        column_stride(format.geometry.strides.back()),
        rows(tile.rows),
        columns(tile.columns) {
    const Geometry& geometry = format.geometry;
    first = static_cast<uint8_t*>(data) +
            kernels::SizeOf(format.element) *
                (OffsetOf(geometry, geometry.rank() - 2, tile.matrix) +
                 tile.row * row_stride + tile.column * column_stride);
    if (column_stride == 1 && row_stride == columns) {
      columns *= std::exchange(rows, 1);
    }
  }

  bool is_contiguous() const { return rows == 1 && column_stride == 1; }
  float* floats() const { return reinterpret_cast<float*>(first); }

  uint8_t* first;
  int64_t row_stride;
  int64_t column_stride;
  int64_t rows;
  int64_t columns;
};

template <typename T>
void Gather(const Patch& patch, T* to) {
  for (int64_t row = 0; row < patch.rows; ++row, to += patch.columns) {
    const T* from = reinterpret_cast<T*>(patch.first) + row * patch.row_stride;
    if (patch.column_stride == 1) {
      std::copy_n(from, patch.columns, to);
    } else if (patch.column_stride == 0) {
      std::fill_n(to, patch.columns, *from);
    } else {
      for (int64_t i = 0; i < patch.columns; ++i) {
        to[i] = from[i * patch.column_stride];
      }
    }
  }
}

template <typename T>
void Scatter(const T* from, const Patch& patch) {
  for (int64_t row = 0; row < patch.rows; ++row, from += patch.columns) {
    T* to = reinterpret_cast<T*>(patch.first) + row * patch.row_stride;
    if (patch.column_stride == 1) {
      std::copy_n(from, patch.columns, to);
    } else {
      for (int64_t i = 0; i < patch.columns; ++i) {
        to[i * patch.column_stride] = from[i];
      }
    }
  }
}

}  // namespace
}  // namespace graft::tuned
#endif  // GRAFT_RUNTIME_TUNED_SIMD_POINTWISE_TILE_

HWY_BEFORE_NAMESPACE();
namespace graft::tuned::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
namespace simd = kernels::HWY_NAMESPACE;
using simd::Floats;
using simd::kF32;

// Fills `buffer` with read(elements, count), for each vector of `patch`.
template <typename T, typename Read>
HWY_INLINE void Decode(const Patch& patch, float* buffer, const Read& read) {
  T gathered[kTileSize];
  if (!patch.is_contiguous()) Gather(patch, gathered);
  const T* from =
      patch.is_contiguous() ? reinterpret_cast<T*>(patch.first) : gathered;
  simd::ForEachVector(patch.rows * patch.columns,
                      [&](int64_t i, int64_t count) GRAFT_INLINE_LAMBDA {
                        hn::Store(read(from + i, count), kF32, buffer + i);
                      });
}

// Fills `patch` with round(vector), a vector of `d`, for each one of `floats`.
template <typename D, typename Round>
HWY_INLINE void Encode(const float* floats, D d, const Patch& patch,
                       const Round& round) {
  using T = hn::TFromD<D>;
  T rounded[kTileSize];
  T* to = patch.is_contiguous() ? reinterpret_cast<T*>(patch.first) : rounded;
  simd::ForEachVector(patch.rows * patch.columns,
                      [&](int64_t i, int64_t count) GRAFT_INLINE_LAMBDA {
                        simd::StoreFirst(
                            round(simd::LoadFirst(kF32, floats + i, count)), d,
                            to + i, count);
                      });
  if (!patch.is_contiguous()) Scatter(rounded, patch);
}

// The floats of a tile, where they lie or else in `buffer`.
const float* Load(const Format& format, void* data, const Tile& tile,
                  float* buffer) {
  const Patch patch(format, data, tile);
  if (format.is_float()) {
    if (patch.is_contiguous()) return patch.floats();
    Gather(patch, buffer);
  } else if (!kernels::IsInteger(format.element)) {
    const auto widen = [](const auto* from, int64_t count) GRAFT_INLINE_LAMBDA {
      return simd::LoadAsFloats(from, count);
    };
    if (format.element == kernels::Element::kBfloat16) {
      Decode<hwy::bfloat16_t>(patch, buffer, widen);
    } else {
      Decode<hwy::float16_t>(patch, buffer, widen);
    }
  } else {
    const simd::LevelReader levels(format.element, format.quantization);
    const Floats step = hn::Set(kF32, format.quantization.step());
    Decode<uint8_t>(
        patch, buffer,
        [&](const uint8_t* from, int64_t count) GRAFT_INLINE_LAMBDA {
          return hn::Mul(hn::ConvertTo(kF32, levels(from, count)), step);
        });
  }
  return buffer;
}

void Store(const float* floats, const Format& format, const Patch& patch) {
  if (format.is_float()) {
    if (floats != patch.floats()) Scatter(floats, patch);
  } else if (format.element == kernels::Element::kBfloat16) {
    Encode(floats, simd::kBf16, patch, [](Floats x) GRAFT_INLINE_LAMBDA {
      return hn::DemoteTo(simd::kBf16, x);
    });
  } else if (format.element == kernels::Element::kFloat16) {
    Encode(floats, simd::kF16, patch, [](Floats x) GRAFT_INLINE_LAMBDA {
      return hn::DemoteTo(simd::kF16, x);
    });
  } else {
    const simd::Quantizer quantize(format.quantization,
                                   format.quantization.zero_point);
    Encode(floats, simd::kU8, patch, [&](Floats x) GRAFT_INLINE_LAMBDA {
      return simd::LowBytes(quantize(x));
    });
  }
}

// fast(x), which is right from `least` to `most`; beyond, `exact` of each lane.
template <typename Fast>
HWY_INLINE Floats Within(Floats x, float least, float most, const Fast& fast,
                         float (*exact)(float)) {
  if (hn::AllTrue(kF32, hn::And(hn::Ge(x, hn::Set(kF32, least)),
                                hn::Le(x, hn::Set(kF32, most))))) {
    return fast(x);
  }
  HWY_ALIGN float lanes[simd::kLanes];
  hn::Store(x, kF32, lanes);
  for (float& lane : lanes) lane = exact(lane);
  return hn::Load(kF32, lanes);
}

// The stages that are too long to repay a loop each.
HWY_NOINLINE Floats Transcendental(Stage::Kind kind, Floats x) {
  constexpr float kMostAngle = 39000;
  using Limits = std::numeric_limits<float>;
  switch (kind) {
    case Stage::Kind::kExponential:
      return Within(
          x, -80, 80,
          [](Floats v) GRAFT_INLINE_LAMBDA { return hn::Exp(kF32, v); }, expf);
    case Stage::Kind::kLogarithm:
      return Within(
          x, Limits::min(), Limits::max(),
          [](Floats v) GRAFT_INLINE_LAMBDA { return hn::Log(kF32, v); }, logf);
    case Stage::Kind::kSine:
      return Within(
          x, -kMostAngle, kMostAngle,
          [](Floats v) GRAFT_INLINE_LAMBDA { return hn::Sin(kF32, v); }, sinf);
    default:
      return Within(
          x, -kMostAngle, kMostAngle,
          [](Floats v) GRAFT_INLINE_LAMBDA { return hn::Cos(kF32, v); }, cosf);
  }
}

// `other` is null unless the stage has an input.
void Apply(const Stage& stage, const float* from, const float* other,
           int64_t size, float* to) {
  const Floats scalar = hn::Set(kF32, stage.scalar);
  const auto map = [&](auto function) GRAFT_INLINE_LAMBDA {
    simd::ForEachVector(
        size, [&](int64_t i, int64_t count) GRAFT_INLINE_LAMBDA {
          const Floats x = simd::LoadFirst(kF32, from + i, count);
          const Floats y =
              other == nullptr
                  ? scalar
                  : hn::Mul(scalar, simd::LoadFirst(kF32, other + i, count));
          simd::StoreFirst(function(x, y), kF32, to + i, count);
        });
  };
  using enum Stage::Kind;
  switch (stage.kind) {
    case kAdd:
      return map([](Floats x, Floats y)
                     GRAFT_INLINE_LAMBDA { return hn::Add(x, y); });
    case kMultiply:
      return map([](Floats x, Floats y)
                     GRAFT_INLINE_LAMBDA { return hn::Mul(x, y); });
    case kDivide:
      return map([](Floats x, Floats y)
                     GRAFT_INLINE_LAMBDA { return hn::Div(x, y); });
    case kMaximum:
      return map([](Floats x, Floats y) GRAFT_INLINE_LAMBDA {
        return hn::IfThenElse(hn::Or(hn::Gt(x, y), hn::IsNaN(x)), x, y);
      });
    case kMinimum:
      return map([](Floats x, Floats y) GRAFT_INLINE_LAMBDA {
        return hn::IfThenElse(hn::Or(hn::Lt(x, y), hn::IsNaN(x)), x, y);
      });
    case kSquare:
      return map([](Floats x, Floats)
                     GRAFT_INLINE_LAMBDA { return hn::Mul(x, x); });
    case kCube:
      return map([](Floats x, Floats)
                     GRAFT_INLINE_LAMBDA { return hn::Mul(hn::Mul(x, x), x); });
    case kSqrt:
      return map([](Floats x, Floats)
                     GRAFT_INLINE_LAMBDA { return hn::Sqrt(x); });
    case kReciprocal:
      return map([](Floats x, Floats) GRAFT_INLINE_LAMBDA {
        return hn::Div(hn::Set(kF32, 1), x);
      });
    case kAbsolute:
      return map([](Floats x, Floats)
                     GRAFT_INLINE_LAMBDA { return hn::Abs(x); });
    case kExponential:
    case kLogarithm:
    case kSine:
    case kCosine:
      return map([&](Floats x, Floats) GRAFT_INLINE_LAMBDA {
        return Transcendental(stage.kind, x);
      });
    case kRoundToBfloat16:
      return map([](Floats x, Floats) GRAFT_INLINE_LAMBDA {
        return hn::PromoteTo(kF32, hn::DemoteTo(simd::kBf16, x));
      });
    case kRoundToFloat16:
      return map([](Floats x, Floats) GRAFT_INLINE_LAMBDA {
        return hn::PromoteTo(kF32, hn::DemoteTo(simd::kF16, x));
      });
    case kActivation:
      return simd::WithActivation(
          stage.activation, [&](const auto& activate) GRAFT_INLINE_LAMBDA {
            map([&](Floats x, Floats)
                    GRAFT_INLINE_LAMBDA { return activate(x); });
          });
  }
}

void RunTile(const std::vector<Format>& operands,
             const std::vector<Stage>& stages, void* const* data,
             const Tile& tile) {
  HWY_ALIGN float running[kTileSize];
  HWY_ALIGN float loaded[kTileSize];
  const Format& output = operands.back();
  const Patch patch(output, data[operands.size() - 1], tile);
  const float* x = Load(operands.front(), data[0], tile, running);
  for (const Stage& stage : stages) {
    const float* y = stage.has_input() ? Load(operands[stage.input],
                                              data[stage.input], tile, loaded)
                                       : nullptr;
    // Only the last stage may write the output, which may also be an input.
    const bool direct =
        &stage == &stages.back() && output.is_float() && patch.is_contiguous();
    float* to = direct ? patch.floats() : running;
    Apply(stage, x, y, tile.size(), to);
    x = to;
  }
  Store(x, output, patch);
}

}  // namespace
}  // namespace graft::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::tuned {

HWY_EXPORT(RunTile);

PointwiseKernel::PointwiseKernel(std::vector<Format> operands,
                                 std::vector<Stage> stages)
    : operands_(std::move(operands)), stages_(std::move(stages)) {
  std::vector<Geometry> geometries;
  for (auto operand = operands_.rbegin(); operand != operands_.rend();
       ++operand) {
    geometries.push_back(operand->geometry);
  }
  Coalesce(absl::MakeSpan(geometries), 2);
  for (Format& operand : operands_) {
    operand.geometry = std::move(geometries.back());
    geometries.pop_back();
  }
}

void PointwiseKernel::Run(void* const* data) const {
  const Geometry& shape = operands_.back().geometry;
  const int64_t rows = shape.sizes.end()[-2];
  const int64_t columns = shape.sizes.back();
  const int64_t tile_columns = std::min(columns, kTileSize);
  const int64_t tile_rows = std::min(rows, kTileSize / tile_columns);
  const int64_t across = kernels::CeilDiv(columns, tile_columns);
  const int64_t down = kernels::CeilDiv(rows, tile_rows);
  const int64_t matrices = shape.count() / (rows * columns);
  kernels::ParallelForRows(
      matrices * down * across, tile_rows * tile_columns,
      [&](kernels::Range tiles) {
        for (int64_t i = tiles.begin; i < tiles.end; ++i) {
          const int64_t row = i / across % down * tile_rows;
          const int64_t column = i % across * tile_columns;
          const Tile tile{i / across / down, row, column,
                          std::min(tile_rows, rows - row),
                          std::min(tile_columns, columns - column)};
          HWY_DYNAMIC_DISPATCH(RunTile)(operands_, stages_, data, tile);
        }
      });
}

}  // namespace graft::tuned
#endif  // HWY_ONCE
