#ifndef GRAFT_IR_ABRIDGE_H_
#define GRAFT_IR_ABRIDGE_H_

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace graft {

// `text`, or its two ends with "..." between them if it has more than `longest`
// bytes. For a message that may repeat a name or a list of any length.
std::string Abridged(absl::string_view text, size_t longest = 500);
absl::Status Abridged(const absl::Status& status);

}  // namespace graft

#endif  // GRAFT_IR_ABRIDGE_H_
