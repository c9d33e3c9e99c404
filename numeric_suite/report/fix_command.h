#ifndef GRAFT_NUMERIC_SUITE_REPORT_FIX_COMMAND_H_
#define GRAFT_NUMERIC_SUITE_REPORT_FIX_COMMAND_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "graft/numeric_suite/comparison.h"

namespace graft {

// The files that a report speaks of.
struct ComparedFiles {
  std::string reference;
  std::string other;
  std::string calibration;  // Empty if the command needs none.
  // True if `other` records its recipe, and all else that made it is here.
  bool repeatable = false;
  std::vector<std::string> op_libraries = {};
  std::string patterns = {};  // Empty for the default table.
};

// The `graft quantize` line that makes the other model again, with its worst
// layers in float. Every word is quoted for a POSIX shell.
struct FixCommand {
  // Nothing if there is no layer to suggest, or the model is not repeatable.
  static std::optional<FixCommand> For(const Comparison& comparison,
                                       const ComparedFiles& files);
  // "--keep-float fc1".
  static std::string KeepFloatFlag(absl::string_view layer);

  std::string ToString() const;

  std::string start;                // Up to the first of `layers`.
  std::vector<std::string> layers;  // Their names, unquoted.
  std::string end;
};

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_REPORT_FIX_COMMAND_H_
