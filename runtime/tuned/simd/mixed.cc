#include "graft/runtime/tuned/simd/mixed.h"

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "absl/algorithm/container.h"
#include "graft/runtime/kernels/parallel.h"

// Plain loops, which the compiler vectorizes for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/tuned/simd/mixed.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::tuned::HWY_NAMESPACE {
namespace {

using Formula = MixedKernel::Formula;
using Number = MixedKernel::Number;

constexpr int64_t kTileSize = 512;

template <typename Use>
HWY_INLINE void WithType(Number type, void* data, const Use& use) {
  switch (type) {
    case Number::kBool:
    case Number::kUint8:
      return use(static_cast<uint8_t*>(data));
    case Number::kInt32:
      return use(static_cast<int32_t*>(data));
    case Number::kInt64:
      return use(static_cast<int64_t*>(data));
    case Number::kFloat:
      return use(static_cast<float*>(data));
  }
}

template <typename T>
void Load(Number type, void* data, int64_t offset, int64_t stride,
          int64_t count, T* to) {
  WithType(type, data, [&](const auto* from) GRAFT_INLINE_LAMBDA {
    from += offset;
    if (stride == 0) {
      std::fill_n(to, count, static_cast<T>(*from));
    } else {
      for (int64_t i = 0; i < count; ++i)
        to[i] = static_cast<T>(from[i * stride]);
    }
  });
}

template <typename T>
void Store(const T* from, int64_t count, Number type, void* data,
           int64_t offset, int64_t stride) {
  WithType(type, data, [&]<typename To>(To* to) GRAFT_INLINE_LAMBDA {
    to += offset;
    if (type == Number::kBool) {
      for (int64_t i = 0; i < count; ++i) to[i * stride] = from[i] != 0;
    } else {
      for (int64_t i = 0; i < count; ++i)
        to[i * stride] = static_cast<To>(from[i]);
    }
  });
}

// The result replaces `x`.
template <typename T>
void Apply(Formula formula, T* HWY_RESTRICT x, const T* y, const T* z,
           int64_t count) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto map = [&](const auto& function) GRAFT_INLINE_LAMBDA {
    for (int64_t i = 0; i < count; ++i)
      x[i] = static_cast<T>(function(x[i], y[i]));
  };
  switch (formula) {
    case Formula::kConvert:
      return;
    case Formula::kAdd:
      return map([](Wrapping a, Wrapping b) { return a + b; });
    case Formula::kSubtract:
      return map([](Wrapping a, Wrapping b) { return a - b; });
    case Formula::kMultiply:
      return map([](Wrapping a, Wrapping b) { return a * b; });
    case Formula::kMinimum:
      return map([](T a, T b) { return std::min(a, b); });
    case Formula::kMaximum:
      return map([](T a, T b) { return std::max(a, b); });
    case Formula::kEqual:
      return map([](T a, T b) { return a == b; });
    case Formula::kUnequal:
      return map([](T a, T b) { return a != b; });
    case Formula::kLess:
      return map([](T a, T b) { return a < b; });
    case Formula::kLessOrEqual:
      return map([](T a, T b) { return a <= b; });
    case Formula::kAnd:
      return map([](T a, T b) { return a != 0 && b != 0; });
    case Formula::kOr:
      return map([](T a, T b) { return a != 0 || b != 0; });
    case Formula::kSelect:
      for (int64_t i = 0; i < count; ++i) {
        const T first = y[i];
        const T second = z[i];
        x[i] = x[i] != 0 ? first : second;
      }
  }
}

template <typename T>
void ComputeAs(Formula formula, absl::Span<const Geometry> geometries,
               absl::Span<const Number> types, void* const* inputs,
               void* output, kernels::Range rows) {
  const int64_t columns = geometries.front().sizes.back();
  RowCursor cursor(geometries, rows.begin);
  for (int64_t row = rows.begin; row < rows.end; ++row, cursor.Next()) {
    for (int64_t column = 0; column < columns; column += kTileSize) {
      const int64_t count = std::min(kTileSize, columns - column);
      HWY_ALIGN T tiles[3][kTileSize];
      for (size_t i = 1; i < types.size(); ++i) {
        const int64_t stride = geometries[i].strides.back();
        Load(types[i], inputs[i - 1], cursor.offset(i) + column * stride,
             stride, count, tiles[i - 1]);
      }
      Apply(formula, tiles[0], tiles[1], tiles[2], count);
      const int64_t stride = geometries.front().strides.back();
      Store(tiles[0], count, types.front(), output,
            cursor.offset(0) + column * stride, stride);
    }
  }
}

void ComputeRows(Formula formula, absl::Span<const Geometry> geometries,
                 absl::Span<const Number> types, void* const* inputs,
                 void* output, kernels::Range rows) {
  const auto compute = absl::c_linear_search(types, Number::kFloat)
                           ? ComputeAs<float>
                           : ComputeAs<int64_t>;
  compute(formula, geometries, types, inputs, output, rows);
}

}  // namespace
}  // namespace graft::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::tuned {

HWY_EXPORT(ComputeRows);

MixedKernel::MixedKernel(Formula formula, std::vector<Geometry> geometries,
                         std::vector<Number> types)
    : formula_(formula),
      geometries_(std::move(geometries)),
      types_(std::move(types)) {
  Coalesce(absl::MakeSpan(geometries_), 1);
}

void MixedKernel::Run(void* const* inputs, void* output) const {
  const int64_t columns = geometries_.front().sizes.back();
  kernels::ParallelForRows(
      geometries_.front().count() / columns, columns, [&](kernels::Range rows) {
        HWY_DYNAMIC_DISPATCH(ComputeRows)(formula_, geometries_, types_, inputs,
                                          output, rows);
      });
}

}  // namespace graft::tuned
#endif  // HWY_ONCE
