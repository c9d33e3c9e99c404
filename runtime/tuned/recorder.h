#ifndef GRAFT_RUNTIME_TUNED_RECORDER_H_
#define GRAFT_RUNTIME_TUNED_RECORDER_H_

#include <chrono>
#include <cstddef>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "graft/runtime/kernels/team.h"
#include "graft/runtime/tuned/lowering/program.h"
#include "graft/runtime/tuned/plan.h"

namespace graft::tuned {

// Collects the steps of one call into a Plan, and their times over further
// calls.
class Recorder {
 public:
  // Each returns the position in the plan of its first step.
  size_t Add(std::shared_ptr<const Program> program);
  size_t Add(const void* identity, absl::FunctionRef<PlanStep()> describe);

  void StartClock() { started_ = std::chrono::steady_clock::now(); }
  // Charges `step` with the time since the clock started, and restarts it.
  void Charge(size_t step);

  // Whatever runs from here on is timed, and no longer counted.
  void BeginTimedCall();

  Plan Finish() &&;

 private:
  Plan plan_;
  absl::flat_hash_map<const void*, size_t> positions_;
  // Keeps their addresses from being reused.
  std::vector<std::shared_ptr<const Program>> programs_;
  std::chrono::steady_clock::time_point call_started_;
  std::chrono::steady_clock::time_point started_;
  kernels::WorkLog work_log_;
  std::vector<std::vector<double>> milliseconds_;  // By call, then by step.
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_RECORDER_H_
