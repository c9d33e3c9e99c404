#include "graft/tools/graft/common/pattern_table_file.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "graft/ir/status.h"
#include "graft/model/io/mapped_file.h"

namespace graft::cli {
namespace {

// A table loads without LibTorch, and so cannot find these faults itself.
absl::Status CheckCanQuantize(const PatternTable& table) {
  if (!table.HasWeightedRole()) {
    return absl::InvalidArgumentError(
        "the table gives no operator a role with a weight, so nothing could be "
        "quantized; add `extends: \"x86\"`");
  }
  absl::flat_hash_set<std::string> known;
  for (const c10::OperatorName& op :
       c10::Dispatcher::singleton().getAllOpNames()) {
    known.insert(absl::StrReplaceAll(op.name, {{"::", "."}}));
  }
  for (const std::string& name : table.AtenFunctions()) {
    // The operators of another library may not be loaded.
    const bool is_pytorchs = absl::StartsWithIgnoreCase(name, "aten.") ||
                             absl::StartsWithIgnoreCase(name, "torch.") ||
                             !absl::StrContains(name, '.');
    if (is_pytorchs && !known.contains(name)) {
      return absl::NotFoundError(
          absl::StrCat("there is no ATen operator \"", name, "\""));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<PatternTable>> LoadPatternTable(
    const std::string& path) {
  if (path.empty()) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  absl::StatusOr<PatternTable> table = PatternTable::Parse(text);
  ABSL_RETURN_IF_ERROR(
      InContext(path, table.ok() ? CheckCanQuantize(*table) : table.status()));
  return *std::move(table);
}

}  // namespace graft::cli
