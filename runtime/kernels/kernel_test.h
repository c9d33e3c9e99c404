#ifndef GRAFT_RUNTIME_KERNELS_KERNEL_TEST_H_
#define GRAFT_RUNTIME_KERNELS_KERNEL_TEST_H_

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include <cstdint>
#include <random>

#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace graft::kernels {

// Runs a test once for each instruction set that this processor has.
class KernelTest : public ::testing::TestWithParam<int64_t> {
 protected:
  KernelTest() { hwy::SetSupportedTargetsForTest(GetParam()); }
  ~KernelTest() override { hwy::SetSupportedTargetsForTest(0); }

  int64_t Between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }
  bool OneIn(int64_t cases) { return Between(1, cases) == 1; }

  at::Tensor Normal(at::IntArrayRef sizes) {
    return at::randn(sizes, generator_);
  }
  at::Tensor Integers(int64_t least, int64_t most, at::IntArrayRef sizes,
                      at::ScalarType type) {
    return at::randint(least, most + 1, sizes, generator_, type);
  }

 private:
  std::mt19937 random_;
  at::Generator generator_ = at::detail::createCPUGenerator(0);
};

// The largest difference, as a share of the largest expected value.
inline double RelativeError(const at::Tensor& actual,
                            const at::Tensor& expected) {
  return actual.sub(expected).abs().max().item<double>() /
         expected.abs().max().clamp_min(1e-3).item<double>();
}

#define GRAFT_TEST_EACH_TARGET(suite)                           \
  INSTANTIATE_TEST_SUITE_P(                                     \
      Targets, suite,                                           \
      ::testing::ValuesIn(hwy::SupportedAndGeneratedTargets()), \
      [](const auto& target) { return hwy::TargetName(target.param); })

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_KERNEL_TEST_H_
