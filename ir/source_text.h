// Text as editors save it.

#ifndef GRAFT_IR_SOURCE_TEXT_H_
#define GRAFT_IR_SOURCE_TEXT_H_

#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"

namespace graft {

// `text` without the byte-order mark that some editors put in front of UTF-8.
inline absl::string_view WithoutByteOrderMark(absl::string_view text) {
  return absl::StripPrefix(text, "\xEF\xBB\xBF");
}

// True if `text` starts with the mark of UTF-16, which graft does not read.
inline bool IsUtf16(absl::string_view text) {
  return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF");
}

}  // namespace graft

#endif  // GRAFT_IR_SOURCE_TEXT_H_
