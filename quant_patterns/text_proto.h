#ifndef GRAFT_QUANT_PATTERNS_TEXT_PROTO_H_
#define GRAFT_QUANT_PATTERNS_TEXT_PROTO_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/message.h"

namespace graft {

// Parses a textproto that a user wrote. An error starts with
// "line 3, column 7: ", and nothing is logged.
absl::Status ParseTextProto(absl::string_view text,
                            google::protobuf::Message& message);

}  // namespace graft

#endif  // GRAFT_QUANT_PATTERNS_TEXT_PROTO_H_
