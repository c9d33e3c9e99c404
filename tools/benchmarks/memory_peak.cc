// Prints how many GB/s the OpenMP threads can read from memory.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/parallel.h"

int main() {
  namespace kernels = graft::kernels;
  // Far more than any cache holds.
  const kernels::Buffer buffer(int64_t{1} << 28);
  std::fill_n(buffer.data(), buffer.size(), kernels::Word{1});
  double best = 0;
  // Several streams at once may keep more loads in flight than one.
  for (int round = 0; round < 16; ++round) {
    const int64_t streams = 1 << round % 4;
    const kernels::Partition shares(buffer.size(), kernels::ThreadCount());
    const auto start = std::chrono::steady_clock::now();
    kernels::ParallelFor(shares.size(), [&](int64_t share) {
      const volatile kernels::Word* words = buffer.data() + shares[share].begin;
      const int64_t length = shares[share].size() / streams;
      for (int64_t i = 0; i < length; i += kernels::kWordsPerCacheLine) {
        for (int64_t stream = 0; stream < streams; ++stream) {
          [[maybe_unused]] const kernels::Word word =
              words[stream * length + i];
        }
      }
    });
    const std::chrono::duration<double> time =
        std::chrono::steady_clock::now() - start;
    best = std::max(best, static_cast<double>(buffer.bytes()) / time.count());
  }
  std::printf("%.1f\n", best / 1e9);
}
