#include "graft/tools/graft/common/page_flag.h"

#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/io/atomic_file.h"
#include "graft/tools/graft/terminal.h"

namespace graft::cli {

Option PageFlag::Describe(absl::string_view marked) {
  return Writes(
      Content::kReport,
      {"--html", &path, absl::StrCat("Save a page with a picture of ", marked),
       "FILE"});
}

absl::Status PageFlag::Save(absl::FunctionRef<std::string()> draw,
                            Output output) const {
  if (path.empty()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(WriteFileAtomically(path, draw()));
  absl::StrAppend(&output.text, "Wrote ", Printable(path), "\n");
  return absl::OkStatus();
}

}  // namespace graft::cli
