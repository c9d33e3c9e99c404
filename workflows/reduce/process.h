#ifndef GRAFT_WORKFLOWS_REDUCE_PROCESS_H_
#define GRAFT_WORKFLOWS_REDUCE_PROCESS_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace graft::reducing {

enum class Ending : uint8_t { kTrue, kFalse, kCrashed, kTimedOut };

// Calls `work` in a forked process, which has no input and prints to the file
// `log`. Meanwhile `go_on` is asked many times a second, and if it is false the
// result is kCancelled. Whatever the process started ends with it.
absl::StatusOr<Ending> RunInChild(absl::FunctionRef<bool()> work,
                                  const std::string& log, double seconds,
                                  absl::FunctionRef<bool()> go_on);

// The processor time that this process's children have taken, over all of them.
double SecondsOfChildren();
// Has this process killed once it has taken so much.
void LimitProcessorTime(double seconds);

}  // namespace graft::reducing

#endif  // GRAFT_WORKFLOWS_REDUCE_PROCESS_H_
