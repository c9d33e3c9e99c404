#include "graft/runtime/kernels/dot_products.h"

#include <optional>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/dot_products.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

// What dot_products-inl.h needs of the processor on this target. Nullopt if it
// needs nothing, because it emulates them.
std::optional<DotProducts> NativeDotProducts() {
#if HWY_TARGET == HWY_AVX3
  return DotProducts{__builtin_cpu_supports("avx512vnni") != 0,
                     __builtin_cpu_supports("avx512bf16") != 0};
#elif HWY_TARGET == HWY_AVX2
  return DotProducts{__builtin_cpu_supports("avxvnni") != 0, false};
#else
  return std::nullopt;
#endif
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {
namespace {

std::optional<DotProducts> wanted_for_test;

}  // namespace

HWY_EXPORT(NativeDotProducts);

DotProducts AvailableDotProducts() {
  const std::optional<DotProducts> native =
      HWY_DYNAMIC_DISPATCH(NativeDotProducts)();
  if (!wanted_for_test) return native.value_or(DotProducts());
  const DotProducts possible = native.value_or(*wanted_for_test);
  return {possible.integers && wanted_for_test->integers,
          possible.bfloat16 && wanted_for_test->bfloat16};
}

void SetDotProductsForTest(std::optional<DotProducts> wanted) {
  wanted_for_test = wanted;
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
