// Prints how many GFLOP/s of fused multiply-adds the OpenMP threads can do.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>

#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tools/benchmarks/fma_peak.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

// Enough independent sums to hide the latency. Returns the operations done.
double Spin() {
  constexpr int kSums = 12;
  constexpr int64_t kSteps = 1 << 20;
  volatile float opaque = 0.5F;
  const Floats half = hn::Set(kF32, opaque);
  Floats sums[kSums];
#pragma GCC unroll 12
  for (Floats& sum : sums) sum = hn::Set(kF32, opaque);
  for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Floats& sum : sums) sum = hn::MulAdd(sum, half, half);
  }
#pragma GCC unroll 12
  for (const Floats& sum : sums) opaque = hn::GetLane(sum);
  return 2.0 * kSums * kLanes * kSteps;
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(Spin);

namespace {

double BestRate() {
  const double operations = HWY_DYNAMIC_DISPATCH(Spin)() * ThreadCount();
  double best = 0;
  for (int round = 0; round < 100; ++round) {
    const auto start = std::chrono::steady_clock::now();
    ParallelFor(ThreadCount(), [](int64_t) { HWY_DYNAMIC_DISPATCH(Spin)(); });
    const std::chrono::duration<double> time =
        std::chrono::steady_clock::now() - start;
    best = std::max(best, operations / time.count());
  }
  return best;
}

}  // namespace
}  // namespace graft::kernels

int main() { std::printf("%.1f\n", graft::kernels::BestRate() / 1e9); }
#endif  // HWY_ONCE
