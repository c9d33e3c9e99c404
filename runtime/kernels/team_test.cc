#include "graft/runtime/kernels/team.h"

#include <omp.h>

#include <atomic>
#include <cstdint>
#include <stdexcept>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "graft/runtime/kernels/parallel.h"
#include "gtest/gtest.h"

namespace graft::kernels {
namespace {

class TeamTest : public ::testing::Test {
 protected:
  static constexpr int kThreads = 5;

  TeamTest() { omp_set_num_threads(kThreads); }
  ~TeamTest() override { omp_set_num_threads(threads_); }

  // A job that ends only when every thread has come to it.
  static void GatherAll() {
    const int size = TeamSize();
    std::atomic<int> come = 0;
    OnTeam([&](int /*thread*/) {
      for (++come; come < size;) std::this_thread::yield();
    });
  }

 private:
  const int threads_ = omp_get_max_threads();
};

// More jobs than their numbers have room for.
TEST_F(TeamTest, EachTaskOfEachJobRunsOnce) {
  constexpr int kJobs = 70000;
  std::vector<int> runs(7);
  KeepTeamWaiting([&] {
    for (int job = 0; job < kJobs; ++job) {
      ParallelFor(std::ssize(runs), [&](int64_t task) { ++runs[task]; });
    }
  });
  EXPECT_THAT(runs, ::testing::Each(kJobs));
}

TEST_F(TeamTest, ATaskHasNoTeamOfItsOwn) {
  KeepTeamWaiting([&] {
    EXPECT_EQ(ThreadCount(), kThreads);
    ParallelFor(20, [](int64_t) { EXPECT_EQ(ThreadCount(), 1); });
    EXPECT_EQ(ThreadCount(), kThreads);
  });
}

TEST_F(TeamTest, WhatTheBodyThrowsIsPassedOn) {
  EXPECT_THROW(KeepTeamWaiting([] { throw std::length_error("thrown"); }),
               std::length_error);
  KeepTeamWaiting(GatherAll);
}

TEST_F(TeamTest, WhatATaskThrowsIsPassedOn) {
  const auto fail = [] {
    ParallelFor(50, [](int64_t) { throw std::length_error("thrown"); });
  };
  EXPECT_THROW(fail(), std::length_error);
  KeepTeamWaiting([&] {
    EXPECT_THROW(fail(), std::length_error);
    GatherAll();
  });
}

TEST_F(TeamTest, TheLogHasEachOtherThreadsWork) {
  WorkLog log;
  GatherAll();
  KeepTeamWaiting(GatherAll);
  std::vector<int> threads;
  const auto note = [&](int thread, const WorkLog::Span& span) {
    EXPECT_LE(span.start, span.end);
    threads.push_back(thread);
  };
  log.Drain(note);
  log.Drain(note);
  EXPECT_THAT(threads, ::testing::ElementsAre(1, 1, 2, 2, 3, 3, 4, 4));
}

}  // namespace
}  // namespace graft::kernels
