#include "graft/tools/graft/partition/support.h"

#include <filesystem>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "graft/ir/status.h"
#include "graft/model/io/mapped_file.h"

namespace graft::cli {

std::vector<std::string> OperatorNames(const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    for (absl::string_view name :
         absl::StrSplit(list, ',', absl::SkipWhitespace())) {
      name = absl::StripPrefix(absl::StripAsciiWhitespace(name), "torch.ops.");
      std::string dotted = absl::StrReplaceAll(name, {{"::", "."}});
      names.push_back(absl::StrContains(dotted, '.') ? std::move(dotted)
                                                     : "aten." + dotted);
    }
  }
  return names;
}

absl::StatusOr<PatternTable> LoadBackendTable(const std::string& name) {
  if (absl::c_linear_search(PatternTable::Backends(), name) &&
      !std::filesystem::is_regular_file(name)) {
    return PatternTable::ForBackend(name);
  }
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(name));
  absl::StatusOr<PatternTable> table = PatternTable::Parse(text);
  ABSL_RETURN_IF_ERROR(InContext(name, table.status()));
  return table;
}

}  // namespace graft::cli
