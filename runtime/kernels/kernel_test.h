#ifndef GRAFT_RUNTIME_KERNELS_KERNEL_TEST_H_
#define GRAFT_RUNTIME_KERNELS_KERNEL_TEST_H_

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/runtime/kernels/dot_products.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace graft::kernels {

// A processor that this one can stand in for.
struct Processor {
  void Imitate() const {
    hwy::SetSupportedTargetsForTest(target);
    SetDotProductsForTest(DotProducts{dot_products, dot_products});
  }
  static void Restore() {
    hwy::SetSupportedTargetsForTest(0);
    SetDotProductsForTest(std::nullopt);
  }
  std::string name() const {
    return absl::StrCat(hwy::TargetName(target), dot_products ? "_dots" : "");
  }

  int64_t target;
  bool dot_products;
};

// Each instruction set that this processor has, with and without its dot
// products. The baseline emulates them, so they are tested on any processor.
inline std::vector<Processor> Processors() {
  std::vector<Processor> all;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    all.push_back({target, false});
    const Processor with_them{target, true};
    with_them.Imitate();
    if (AvailableDotProducts().integers) all.push_back(with_them);
  }
  Processor::Restore();
  return all;
}

// Runs a test once for each of Processors().
class KernelTest : public ::testing::TestWithParam<Processor> {
 protected:
  KernelTest() { GetParam().Imitate(); }
  ~KernelTest() override { Processor::Restore(); }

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

#define GRAFT_TEST_EACH_TARGET(suite)                    \
  INSTANTIATE_TEST_SUITE_P(                              \
      Targets, suite, ::testing::ValuesIn(Processors()), \
      [](const auto& processor) { return processor.param.name(); })

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_KERNEL_TEST_H_
