#ifndef GRAFT_CONFORMANCE_MISMATCH_H_
#define GRAFT_CONFORMANCE_MISMATCH_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace graft::conformance {

// A step reports a wrong answer by returning one of these, rather than through
// GoogleTest, so that a case can be expected to fail.
inline absl::Status Mismatch(absl::string_view message) {
  return absl::AbortedError(message);
}

template <typename Expected, typename Actual>
absl::Status ExpectEqual(absl::string_view what, const Expected& expected,
                         const Actual& actual) {
  if (expected == actual) return absl::OkStatus();
  return Mismatch(
      absl::StrCat(what, ": expected ", expected, ", got ", actual));
}

}  // namespace graft::conformance

#endif  // GRAFT_CONFORMANCE_MISMATCH_H_
