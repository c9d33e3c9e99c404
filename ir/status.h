#ifndef GRAFT_IR_STATUS_H_
#define GRAFT_IR_STATUS_H_

#include "absl/status/status.h"
#include "absl/status/status_macros.h"  // IWYU pragma: export
#include "absl/strings/string_view.h"

namespace graft {

// `status` with "`context`: " in front of its message; OK stays OK.
absl::Status InContext(absl::string_view context, const absl::Status& status);

}  // namespace graft

#endif  // GRAFT_IR_STATUS_H_
