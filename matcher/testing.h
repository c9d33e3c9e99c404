// For the tests of patterns and rules.

#ifndef GRAFT_MATCHER_TESTING_H_
#define GRAFT_MATCHER_TESTING_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/ir/testing.h"

namespace graft {

inline absl::Status StatusOf(absl::Status status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// An error whose message `message` matches.
MATCHER_P(FailsWith, message, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return !status.ok() && testing::Value(std::string(status.message()), message);
}

}  // namespace graft

#endif  // GRAFT_MATCHER_TESTING_H_
