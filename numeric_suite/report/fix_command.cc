#include "graft/numeric_suite/report/fix_command.h"

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"
#include "graft/numeric_suite/comparison.h"

namespace graft {
namespace {

std::string ShellWord(absl::string_view word) {
  if (!word.empty() && absl::c_all_of(word, [](unsigned char c) {
        return absl::ascii_isalnum(c) || absl::StrContains("_-./@+:,", c);
      })) {
    return std::string(word);
  }
  if (absl::c_none_of(word, absl::ascii_iscntrl)) {
    return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", R"('\'')"}}),
                        "'");
  }
  // This form keeps the command on one line, and harmless to a terminal.
  std::string quoted = "$'";
  for (const unsigned char c : word) {
    if (absl::ascii_isprint(c) && c != '\'' && c != '\\') {
      quoted.push_back(static_cast<char>(c));
    } else {
      absl::StrAppendFormat(&quoted, "\\%03o", c);
    }
  }
  return quoted + "'";
}

std::string PathWord(absl::string_view path) {
  return ShellWord(absl::StrCat(absl::StartsWith(path, "-") ? "./" : "", path));
}

}  // namespace

std::optional<FixCommand> FixCommand::For(const Comparison& comparison,
                                          const ComparedFiles& files) {
  std::vector<std::string> layers = comparison.LayersToKeepFloat();
  if (layers.empty() || !files.repeatable) return std::nullopt;
  std::string start = absl::StrCat("graft quantize ", PathWord(files.reference),
                                   " --recipe-of ", PathWord(files.other));
  if (!files.calibration.empty()) {
    absl::StrAppend(&start, " --calibration ", PathWord(files.calibration));
  }
  if (!files.patterns.empty())
    absl::StrAppend(&start, " --patterns ", PathWord(files.patterns));
  for (const std::string& library : files.op_libraries) {
    absl::StrAppend(&start, " --op-library ", PathWord(library));
  }
  std::filesystem::path output(files.other);
  output.replace_filename(absl::StrCat(
      output.stem().string(), "-fixed",
      std::filesystem::path(files.reference).extension().string()));
  return FixCommand{.start = std::move(start),
                    .layers = std::move(layers),
                    .end = absl::StrCat("-o ", PathWord(output.string()))};
}

std::string FixCommand::KeepFloatFlag(absl::string_view layer) {
  return absl::StrCat("--keep-float", absl::StartsWith(layer, "-") ? "=" : " ",
                      ShellWord(layer));
}

std::string FixCommand::ToString() const {
  std::string line = start;
  for (const std::string& layer : layers) {
    absl::StrAppend(&line, " ", KeepFloatFlag(layer));
  }
  return absl::StrCat(line, " ", end);
}

}  // namespace graft
