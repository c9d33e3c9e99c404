// The threads that work for the calling one.

#ifndef GRAFT_RUNTIME_KERNELS_TEAM_H_
#define GRAFT_RUNTIME_KERNELS_TEAM_H_

#include <chrono>
#include <vector>

#include "absl/functional/function_ref.h"

namespace graft::kernels {

// Calls `work` on each thread of an OpenMP region, which asks for `threads` of
// them, or with 0 for the usual number.
void OpenRegion(absl::FunctionRef<void(int thread)> work, int threads = 0);

// Runs `body` on this thread, while the others wait for its work inside one
// OpenMP region. To hand them some then costs a fraction of what a region does.
// Other users of OpenMP, such as LibTorch, get no threads meanwhile. What
// `body` throws is passed on.
void KeepTeamWaiting(absl::FunctionRef<void()> body);

// How many threads OnTeam() would use, at most.
int TeamSize();

// Calls work(0) on this thread, and work(i) on each other one that comes before
// that call ends. So work(0) must leave nothing undone that no other has begun.
void OnTeam(absl::FunctionRef<void(int thread)> work);

// While it lives, notes when the other threads work for this one.
class WorkLog {
 public:
  struct Span {
    std::chrono::steady_clock::time_point start;
    std::chrono::steady_clock::time_point end;
  };

  WorkLog();
  WorkLog(const WorkLog&) = delete;
  WorkLog& operator=(const WorkLog&) = delete;
  ~WorkLog();

  // Visits what was noted since the last call.
  void Drain(absl::FunctionRef<void(int thread, const Span&)> visit);

 private:
  friend void OnTeam(absl::FunctionRef<void(int)> work);

  WorkLog* outer_;
  std::vector<std::vector<Span>> spans_;  // By thread.
};

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_TEAM_H_
