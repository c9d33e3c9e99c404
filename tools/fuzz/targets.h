// The parsers that are fuzzed. docs/limits.md says how to run them.

#ifndef GRAFT_TOOLS_FUZZ_TARGETS_H_
#define GRAFT_TOOLS_FUZZ_TARGETS_H_

#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace graft {

struct FuzzTarget {
  absl::string_view name;
  // Returns whether `input` was accepted. Aborts if a promise is broken: an
  // error has several lines, or what was accepted does not survive a round
  // trip.
  bool (*run)(absl::string_view input);
};

absl::Span<const FuzzTarget> FuzzTargets();

}  // namespace graft

#endif  // GRAFT_TOOLS_FUZZ_TARGETS_H_
