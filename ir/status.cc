#include "graft/ir/status.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace graft {

absl::Status InContext(absl::string_view context, const absl::Status& status) {
  if (status.ok()) return status;
  absl::Status result(status.code(),
                      absl::StrCat(context, ": ", status.message()));
  status.ForEachPayload([&](absl::string_view type, const absl::Cord& payload) {
    result.SetPayload(type, payload);
  });
  return result;
}

}  // namespace graft
