#include "graft/runtime/kernels/team.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <thread>
#include <utility>

#include "absl/functional/function_ref.h"
#include "hwy/cache_control.h"

// GNU's entry point, which LLVM's runtime has too. So the threads are those of
// LibTorch, whichever runtime that was built with.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void GOMP_parallel(void (*run)(void*), void* data, unsigned threads,
                              unsigned flags);

namespace graft::kernels {
namespace {

using Work = absl::FunctionRef<void(int)>;

// Some tens of microseconds: longer than most steps that run on one thread.
constexpr int kSpins = 2000;

// Where a leader posts one job after another. It waits only for the threads
// that have joined a job, so one that the system has suspended delays nothing.
class alignas(64) Board {
 public:
  int size() const { return size_; }
  void set_size(int size) { size_ = size; }

  void Lead(Work work) {
    work_ = &work;
    Post(kOpen | ++jobs_ * kJob);
    work(0);
    uint32_t state = state_.fetch_and(~kOpen);
    for (int spins = 0; (state & kJoined) != 0; state = state_.load()) {
      ++spins < kSpins ? hwy::Pause() : std::this_thread::yield();
    }
  }

  void Dismiss() { Post(kDismissed); }

  void Follow(int thread) {
    uint32_t done = 0;
    int spins = 0;
    for (uint32_t state = state_.load(); state != kDismissed;
         state = state_.load()) {
      if ((state & kOpen) == 0 || state / kJob == done) {
        ++spins < kSpins ? hwy::Pause() : state_.wait(state);
      } else if (state_.compare_exchange_weak(state, state + 1)) {
        (*work_)(thread);
        --state_;
        done = state / kJob;
        spins = 0;
      }
    }
  }

 private:
  // The state has a job's number, whether it is open, and how many joined it.
  static constexpr uint32_t kJob = 1 << 16;
  static constexpr uint32_t kOpen = kJob / 2;
  static constexpr uint32_t kJoined = kOpen - 1;
  static constexpr uint32_t kDismissed = kJoined;

  void Post(uint32_t state) {
    state_.store(state);
    state_.notify_all();
  }

  std::atomic<uint32_t> state_ = 0;
  const Work* work_ = nullptr;
  alignas(64) uint32_t jobs_ = 0;
  int size_ = 1;
};

// Set while this thread leads a waiting team, between its jobs.
thread_local Board* board = nullptr;
thread_local WorkLog* work_log = nullptr;

void Distribute(Work work) {
  if (Board* waiting = std::exchange(board, nullptr)) {
    waiting->Lead(work);
    board = waiting;
    return;
  }
  OpenRegion(work);
}

// Keeps the first exception, such as a failed allocation, until all have ended.
class Catcher {
 public:
  void Try(absl::FunctionRef<void()> run) noexcept {
    try {
      run();
    } catch (...) {
      if (!caught_.exchange(true)) thrown_ = std::current_exception();
    }
  }
  void Rethrow() const {
    if (thrown_) std::rethrow_exception(thrown_);
  }

 private:
  std::atomic<bool> caught_ = false;
  std::exception_ptr thrown_;
};

void DistributeOrThrow(Work work) {
  Catcher catcher;
  Distribute(
      [&catcher, work](int thread) { catcher.Try([&] { work(thread); }); });
  catcher.Rethrow();
}

}  // namespace

void OpenRegion(Work work, int threads) {
  GOMP_parallel(
      [](void* data) noexcept {
        (*static_cast<Work*>(data))(omp_get_thread_num());
      },
      &work, threads, 0);
}

void KeepTeamWaiting(absl::FunctionRef<void()> body) {
  if (board != nullptr || TeamSize() == 1) return body();
  Board shared;
  Catcher catcher;
  OpenRegion([&](int thread) {
    if (thread > 0) return shared.Follow(thread);
    shared.set_size(omp_get_num_threads());
    board = &shared;
    catcher.Try(body);
    board = nullptr;
    shared.Dismiss();
  });
  catcher.Rethrow();
}

int TeamSize() {
  if (board != nullptr) return board->size();
  return omp_in_parallel() != 0 ? 1 : omp_get_max_threads();
}

void OnTeam(Work work) {
  if (work_log == nullptr) return DistributeOrThrow(work);
  auto& spans = work_log->spans_;
  spans.resize(std::max<size_t>(spans.size(), TeamSize()));
  DistributeOrThrow([&](int thread) {
    const auto start = std::chrono::steady_clock::now();
    work(thread);
    if (thread == 0) return;
    spans[thread].push_back({start, std::chrono::steady_clock::now()});
  });
}

WorkLog::WorkLog() : outer_(std::exchange(work_log, this)) {}
WorkLog::~WorkLog() { work_log = outer_; }

void WorkLog::Drain(absl::FunctionRef<void(int, const Span&)> visit) {
  for (int thread = 0; thread < std::ssize(spans_); ++thread) {
    for (const Span& span : spans_[thread]) visit(thread, span);
    spans_[thread].clear();
  }
}

}  // namespace graft::kernels
