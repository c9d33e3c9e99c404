#include "graft/runtime/kernels/parallel.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace graft::kernels {
namespace {

constexpr int kMaxShares = 64;
constexpr int64_t kNumbersPerTask = 8192;

// On a cache line of its own.
struct alignas(64) Share {
  int64_t next;
  int64_t end;
};

}  // namespace

int ThreadCount() { return omp_in_parallel() != 0 ? 1 : omp_get_max_threads(); }

void ParallelFor(int64_t tasks, absl::FunctionRef<void(int64_t)> run) {
  const Partition parts(tasks, std::min(ThreadCount(), kMaxShares));
  if (parts.size() <= 1) {
    for (int64_t task = 0; task < tasks; ++task) run(task);
    return;
  }
  std::array<Share, kMaxShares> shares;
  for (int64_t i = 0; i < parts.size(); ++i) {
    shares[i] = {parts[i].begin, parts[i].end};
  }
#pragma omp parallel
  for (int64_t turn = 0; turn < parts.size(); ++turn) {
    Share& share = shares[(omp_get_thread_num() + turn) % parts.size()];
    const std::atomic_ref<int64_t> next(share.next);
    for (int64_t task = next++; task < share.end; task = next++) run(task);
  }
}

void ParallelForRows(int64_t rows, int64_t columns,
                     absl::FunctionRef<void(Range)> run) {
  const Partition parts(rows, CeilDiv(rows * columns, kNumbersPerTask));
  ParallelFor(parts.size(), [&](int64_t part) { run(parts[part]); });
}

}  // namespace graft::kernels
