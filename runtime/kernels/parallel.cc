#include "graft/runtime/kernels/parallel.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

#include "absl/functional/function_ref.h"
#include "graft/runtime/kernels/team.h"

namespace graft::kernels {
namespace {

constexpr int kMaxShares = 64;
constexpr int64_t kNumbersPerTask = 8192;

// What is left of a thread's share, on a cache line of its own.
struct alignas(64) Tasks {
  int64_t next;
  int64_t end;
};

// `run` is also given the task that its thread did last, or -1.
template <typename Run>
void Share(int64_t tasks, Run run) {
  const int64_t count = std::min<int64_t>({ThreadCount(), kMaxShares, tasks});
  if (count <= 1) {
    for (int64_t task = 0; task < tasks; ++task) run(task, task - 1);
    return;
  }
  const Partition parts(tasks, count);
  std::array<Tasks, kMaxShares> shares;
  for (int64_t i = 0; i < count; ++i) {
    shares[i] = {parts[i].begin, parts[i].end};
  }
  OnTeam([&shares, count, run](int thread) {
    int64_t last = -1;
    for (int64_t turn = 0; turn < count; ++turn) {
      Tasks& share = shares[(thread + turn) % count];
      const std::atomic_ref<int64_t> next(share.next);
      for (int64_t task = next++; task < share.end; task = next++) {
        run(task, std::exchange(last, task));
      }
    }
  });
}

// How many threads a region gets that asks for `threads`. More settings limit
// that than can be queried, so it opens one, unless it has with these.
int TeamFor(int threads) {
  thread_local std::array<int, 3> tried = {};
  thread_local int given = 1;
  const std::array settings = {threads, omp_get_thread_limit(),
                               omp_get_max_active_levels()};
  if (std::exchange(tried, settings) == settings) return given;
  int size = 1;
  OpenRegion(
      [&](int thread) {
        if (thread == 0) size = omp_get_num_threads();
      },
      threads);
  return given = size;
}

}  // namespace

int ThreadCount() { return TeamSize(); }

FullTeam::FullTeam(int most)
    : asked_for_(omp_get_max_threads()), dynamic_(omp_get_dynamic() != 0) {
  if (dynamic_) omp_set_dynamic(0);
  size_ = most > 1 && omp_in_parallel() == 0 ? TeamFor(most) : 1;
  if (size_ != asked_for_) omp_set_num_threads(size_);
}

FullTeam::~FullTeam() {
  if (size_ != asked_for_) omp_set_num_threads(asked_for_);
  if (dynamic_) omp_set_dynamic(1);
}

void ParallelFor(int64_t tasks, absl::FunctionRef<void(int64_t)> run) {
  Share(tasks, [run](int64_t task, int64_t /*last*/) { run(task); });
}

void ParallelForGroups(
    int64_t groups, int64_t size,
    absl::FunctionRef<void(int64_t group, int64_t task, bool fresh)> run) {
  Share(groups * size, [run, size](int64_t task, int64_t last) {
    run(task / size, task % size, last < 0 || last / size != task / size);
  });
}

void ParallelForBlocks(
    const Partition& bands, absl::Span<const Partition> blocks,
    absl::FunctionRef<void(Range, size_t, Range, bool)> run) {
  int64_t count = 0;
  for (const Partition& each : blocks) count += each.size();
  ParallelForGroups(bands.size(), count,
                    [&](int64_t band, int64_t block, bool fresh) {
                      size_t matrix = 0;
                      while (block >= blocks[matrix].size()) {
                        block -= blocks[matrix++].size();
                      }
                      run(bands[band], matrix, blocks[matrix][block], fresh);
                    });
}

void ParallelForRows(int64_t rows, int64_t columns,
                     absl::FunctionRef<void(Range)> run) {
  const Partition parts(rows, CeilDiv(rows * columns, kNumbersPerTask));
  ParallelFor(parts.size(), [&](int64_t part) { run(parts[part]); });
}

}  // namespace graft::kernels
