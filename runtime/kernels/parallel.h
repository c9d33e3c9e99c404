#ifndef GRAFT_RUNTIME_KERNELS_PARALLEL_H_
#define GRAFT_RUNTIME_KERNELS_PARALLEL_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"

namespace graft::kernels {

// How many OpenMP threads a ParallelFor from this thread would use.
int ThreadCount();

// OpenMP may give a parallel region fewer threads than it asks for, and oneDNN,
// in LibTorch too, then leaves out the work of the missing ones. While a
// FullTeam lives, this thread's regions ask for only as many as they will get.
class FullTeam {
 public:
  explicit FullTeam(int most = ThreadCount());
  FullTeam(const FullTeam&) = delete;
  FullTeam& operator=(const FullTeam&) = delete;
  ~FullTeam();

  int size() const { return size_; }

 private:
  int asked_for_;
  bool dynamic_;
  int size_ = 1;
};

// Calls `run` once for each task from 0 to `tasks`. Each thread takes a
// contiguous share in order, so that one layer finds the last one's output in
// its own cache, and then helps with what is left of the others' shares.
void ParallelFor(int64_t tasks, absl::FunctionRef<void(int64_t)> run);

// The same for `groups` of `size` tasks each, which need something made ready
// in their thread's scratch memory. `fresh` is false if the thread's last task
// was of the same group. Threads may make the same thing, which is far cheaper
// than one's reading it from another's cache.
void ParallelForGroups(
    int64_t groups, int64_t size,
    absl::FunctionRef<void(int64_t group, int64_t task, bool fresh)> run);

constexpr int64_t CeilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return CeilDiv(value, multiple) * multiple;
}

struct Range {
  constexpr int64_t size() const { return end - begin; }

  int64_t begin = 0;
  int64_t end = 0;
};

// [0, total) in parts of nearly equal size, each starting at a multiple of
// `unit`. None is empty, so there may be fewer than were asked for.
class Partition {
 public:
  Partition(int64_t total, int64_t parts, int64_t unit = 1)
      : total_(total),
        unit_(unit),
        units_(CeilDiv(total, unit)),
        parts_(std::min(parts, units_)) {}

  int64_t size() const { return parts_; }
  // No part is longer than this multiple of the unit.
  int64_t longest() const { return CeilDiv(units_, parts_) * unit_; }
  Range operator[](int64_t part) const {
    return {Start(part), std::min(Start(part + 1), total_)};
  }

 private:
  int64_t Start(int64_t part) const { return units_ * part / parts_ * unit_; }

  int64_t total_;
  int64_t unit_;
  int64_t units_;
  int64_t parts_;
};

// Calls `run` for each band of rows and each block of columns, of several
// matrices. `fresh` is false if the thread's last call had the same band.
void ParallelForBlocks(const Partition& bands,
                       absl::Span<const Partition> blocks,
                       absl::FunctionRef<void(Range rows, size_t matrix,
                                              Range columns, bool fresh)>
                           run);

// Calls `run` on ranges of `rows` rows of `columns` numbers, each long enough
// to be worth a task.
void ParallelForRows(int64_t rows, int64_t columns,
                     absl::FunctionRef<void(Range)> run);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_PARALLEL_H_
