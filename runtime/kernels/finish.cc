#include "graft/runtime/kernels/finish.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/finish.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/quantization-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

// Two rows of kVectors vectors. Each is a long chain of dependent instructions,
// so several go through every step together.
template <int kVectors>
struct Patch {
  // Calls visit(vector, row of the patch, column).
  template <typename Visit>
  HWY_INLINE void ForEach(const Visit& visit) {
#pragma GCC unroll 4
    for (int i = 0; i < 2 * kVectors; ++i) {
      visit(values[i], i / kVectors, column + i % kVectors * kLanes);
    }
  }

  int64_t column;
  int64_t size;  // Of each vector.
  Floats values[2 * kVectors];
};

// Where a pair of rows starts. An odd last row is paired with itself.
template <typename T>
struct RowPair {
  RowPair(T* first, int64_t stride, bool single)
      : rows{first, single ? first : first + stride} {}
  T* operator[](int row) const { return rows[row]; }

  T* rows[2];
};

template <int kVectors>
HWY_INLINE void StoreBytes(Patch<kVectors>& patch, const Quantizer& quantize,
                           const RowPair<uint8_t>& to) {
  if constexpr (kVectors == 1) {
    patch.ForEach([&](Floats& x, int row, int64_t i) GRAFT_INLINE_LAMBDA {
      const auto bits =
          hn::BitCast(hn::RebindToUnsigned<FloatTag>(), quantize(x));
      StoreFirst(hn::TruncateTo(kU8, bits), kU8, to[row] + i, patch.size);
    });
  } else {
    const hn::Repartition<uint8_t, FloatTag> d;
    const hn::Half<decltype(d)> half;
    const auto low_bytes = [&](int row) GRAFT_INLINE_LAMBDA {
      return hn::And(hn::Set(kI16, 255),
                     hn::OrderedDemote2To(kI16, quantize(patch.values[2 * row]),
                                          quantize(patch.values[2 * row + 1])));
    };
    const auto bytes = hn::OrderedDemote2To(d, low_bytes(0), low_bytes(1));
    hn::StoreU(hn::LowerHalf(half, bytes), half, to[0] + patch.column);
    hn::StoreU(hn::UpperHalf(half, bytes), half, to[1] + patch.column);
  }
}

// The arguments are copies, since a store of bytes might change the originals.
template <typename Output, typename Activate>
HWY_NOINLINE void FinishRows(const Sums sums, Range rows, Range columns,
                             const InputRows residual, const OutputRows output,
                             Activate activate) {
  const LevelReader residual_levels(residual.element, residual.quantization);
  const Quantizer quantize(output.quantization, output.quantization.zero_point);
  for (int64_t row = rows.begin; row < rows.end; row += 2) {
    const bool single = row + 1 == rows.end;
    const RowPair from(sums.data + (row - rows.begin) * sums.stride,
                       sums.stride, single);
    const RowPair to(static_cast<Output*>(output.data) + row * output.stride,
                     output.stride, single);
    const auto residual_rows = [&]<typename T>(T) {
      return RowPair(
          static_cast<const T*>(residual.data) + row * residual.stride,
          residual.stride, single);
    };

    const auto finish = [&](auto patch) GRAFT_INLINE_LAMBDA {
      const auto load = [&](const float* data) GRAFT_INLINE_LAMBDA {
        return LoadFirst(kF32, data, patch.size);
      };
      patch.ForEach([&](Floats& x, int r, int64_t i) GRAFT_INLINE_LAMBDA {
        x = load(from[r] + (i - columns.begin));
      });
      if (sums.integer) {
        patch.ForEach([](Floats& x, int, int64_t) GRAFT_INLINE_LAMBDA {
          x = hn::ConvertTo(kF32, hn::BitCast(kI32, x));
        });
      }
      patch.ForEach([&](Floats& x, int, int64_t i) GRAFT_INLINE_LAMBDA {
        x = hn::MulAdd(x, load(sums.scales + i), load(sums.bias + i));
      });
      if (residual.data != nullptr && residual.element == Element::kFloat) {
        const RowPair added = residual_rows(float{});
        patch.ForEach([&](Floats& x, int r, int64_t i) GRAFT_INLINE_LAMBDA {
          x = hn::Add(x, load(added[r] + i));
        });
      } else if (residual.data != nullptr) {
        const RowPair added = residual_rows(uint8_t{});
        patch.ForEach([&](Floats& x, int r, int64_t i) GRAFT_INLINE_LAMBDA {
          const Integers levels = residual_levels(added[r] + i, patch.size);
          x = hn::MulAdd(hn::ConvertTo(kF32, levels),
                         hn::Set(kF32, residual.quantization.scale), x);
        });
      }
      patch.ForEach([&](Floats& x, int, int64_t)
                        GRAFT_INLINE_LAMBDA { x = activate(kF32, x); });
      if constexpr (std::is_same_v<Output, uint8_t>) {
        StoreBytes(patch, quantize, to);
      } else {
        patch.ForEach([&](Floats& x, int r, int64_t i) GRAFT_INLINE_LAMBDA {
          StoreFirst(x, kF32, to[r] + i, patch.size);
        });
      }
    };

    int64_t column = columns.begin;
    for (; column + 2 * kLanes <= columns.end; column += 2 * kLanes) {
      finish(Patch<2>{column, kLanes});
    }
    for (; column < columns.end; column += kLanes) {
      finish(Patch<1>{column, std::min(kLanes, columns.end - column)});
    }
  }
}

// Rounding keeps order, so a clamp before it is a narrower range after it.
Quantization Narrowed(Quantization q, const Activation& clamp) {
  const auto level = [&](float x) {
    return static_cast<int32_t>(std::clamp<float>(
        std::nearbyint(x * (1 / q.scale)) + q.zero_point, q.min, q.max));
  };
  return {q.scale, q.zero_point, level(clamp.min), level(clamp.max)};
}

void FinishBlock(const Sums& sums, Range rows, Range columns,
                 const Epilogue& epilogue) {
  const InputRows& residual = epilogue.residual;
  OutputRows output = epilogue.output;
  const bool to_floats = output.element == Element::kFloat;
  if (!to_floats && epilogue.activation.kind == Activation::Kind::kClamp) {
    output.quantization = Narrowed(output.quantization, epilogue.activation);
    FinishRows<uint8_t>(sums, rows, columns, residual, output,
                        [](FloatTag, Floats x)
                            GRAFT_INLINE_LAMBDA { return x; });
    return;
  }
  WithActivation(epilogue.activation, [&](auto activate) GRAFT_INLINE_LAMBDA {
    if (to_floats) {
      FinishRows<float>(sums, rows, columns, residual, output, activate);
    } else {
      FinishRows<uint8_t>(sums, rows, columns, residual, output, activate);
    }
  });
}

bool AllFinite(const float* values, int64_t count) {
  // x - x is 0 for a number, and NaN for anything else.
  Floats bits = hn::Zero(kF32);
  ForEachVector(count, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
    const Floats x = LoadFirst(kF32, values + i, size);
    bits = hn::Or(bits, hn::Sub(x, x));
  });
  return hn::AllFalse(kF32, hn::IsNaN(bits));
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(AllFinite);
HWY_EXPORT(FinishBlock);

bool AreFinite(const float* values, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(AllFinite)(values, count);
}

void Finish(const Sums& sums, Range rows, Range columns,
            const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(FinishBlock)(sums, rows, columns, epilogue);
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
