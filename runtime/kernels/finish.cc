#include "graft/runtime/kernels/finish.h"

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

// `kToBytes` is whether the output is quantized.
template <bool kToBytes, typename Activate>
HWY_NOINLINE void FinishRows(const Sums& sums, Range rows, Range columns,
                             const Epilogue& epilogue, Activate activate) {
  // Copies, since a store of bytes might change anything that is in memory.
  const bool integer = sums.integer;
  const float* scales = sums.scales + columns.begin;
  const float* bias = sums.bias + columns.begin;
  const InputRows residual = epilogue.residual;
  const OutputRows output = epilogue.output;
  const LevelReader residual_levels(residual.element, residual.quantization);
  const Floats residual_scale = hn::Set(kF32, residual.quantization.scale);
  const Quantizer quantize(output.quantization, output.quantization.zero_point);

  using Output = std::conditional_t<kToBytes, uint8_t, float>;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Word* from = sums.data + (row - rows.begin) * sums.stride;
    Output* to =
        static_cast<Output*>(output.data) + row * output.stride + columns.begin;
    const int64_t added = row * residual.stride + columns.begin;
    ForEachVector(
        columns.size(), [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
          Floats x = LoadFirst(kF32, from + i, size);
          if (integer) x = hn::ConvertTo(kF32, hn::BitCast(kI32, x));
          x = hn::MulAdd(x, LoadFirst(kF32, scales + i, size),
                         LoadFirst(kF32, bias + i, size));
          if (residual.data != nullptr && residual.element == Element::kFloat) {
            const auto* floats = static_cast<const float*>(residual.data);
            x = hn::Add(x, LoadFirst(kF32, floats + added + i, size));
          } else if (residual.data != nullptr) {
            const auto* bytes = static_cast<const uint8_t*>(residual.data);
            const Integers levels = residual_levels(bytes + added + i, size);
            x = hn::MulAdd(hn::ConvertTo(kF32, levels), residual_scale, x);
          }
          x = activate(kF32, x);
          if constexpr (kToBytes) {
            const hn::RebindToUnsigned<FloatTag> d;
            StoreFirst(hn::TruncateTo(kU8, hn::BitCast(d, quantize(x))), kU8,
                       to + i, size);
          } else {
            StoreFirst(x, kF32, to + i, size);
          }
        });
  }
}

void FinishBlock(const Sums& sums, Range rows, Range columns,
                 const Epilogue& epilogue) {
  WithActivation(epilogue.activation, [&](auto activate) GRAFT_INLINE_LAMBDA {
    if (epilogue.output.element == Element::kFloat) {
      FinishRows<false>(sums, rows, columns, epilogue, activate);
    } else {
      FinishRows<true>(sums, rows, columns, epilogue, activate);
    }
  });
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(FinishBlock);

void Finish(const Sums& sums, Range rows, Range columns,
            const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(FinishBlock)(sums, rows, columns, epilogue);
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
