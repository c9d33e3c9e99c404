#include "graft/ir/abridge.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace graft {

std::string Abridged(absl::string_view text, size_t longest) {
  if (text.size() <= longest) return std::string(text);
  // No character of UTF-8 is cut in two.
  const auto start_of_character = [&](size_t position) {
    while (position > 0 && (text[position] & 0xC0) == 0x80) --position;
    return position;
  };
  const size_t head = start_of_character(longest / 2);
  const size_t tail = start_of_character(text.size() - longest / 2);
  return absl::StrCat(text.substr(0, head), "...",
                      tail > head ? text.substr(tail) : "");
}

absl::Status Abridged(const absl::Status& status) {
  absl::Status result(status.code(), Abridged(status.message()));
  status.ForEachPayload([&](absl::string_view type, const absl::Cord& payload) {
    result.SetPayload(type, payload);
  });
  return result;
}

}  // namespace graft
