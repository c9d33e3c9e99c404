#include "graft/tools/graft/file_clashes.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <system_error>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/model/io/atomic_file.h"
#include "graft/model/tensors/tensor_folder.h"

namespace graft::cli {
namespace {

namespace fs = std::filesystem;

struct NamedFile {
  std::string path;
  std::string option;  // "--output", or "MODEL".
  FileUse use;
};

std::vector<NamedFile> FilesOf(absl::Span<const Option> options) {
  std::vector<NamedFile> files;
  for (const Option& option : options) {
    if (!option.file) continue;
    const auto* const* one = std::get_if<std::string*>(&option.target);
    for (const std::string& path :
         one != nullptr ? std::vector{**one}
                        : *std::get<std::vector<std::string>*>(option.target)) {
      if (path.empty()) continue;
      files.push_back({path, option.names.substr(option.names.rfind(',') + 1),
                       *option.file});
    }
  }
  return files;
}

// True if writing `output` would replace `input`, or one of its tensor files.
bool Replaces(const std::string& output, const std::string& input) {
  std::error_code error;
  if (!fs::is_regular_file(output, error)) return false;
  const auto is_output = [&](const std::string& path) {
    return fs::equivalent(output, path, error);
  };
  if (!fs::is_directory(input, error)) return is_output(input);
  // If the folder cannot be listed, the command will say so.
  return std::ranges::any_of(
      ListTensorFolder(input).value_or(TensorFolder()).data, is_output);
}

// Neither need exist yet. A device, such as /dev/null, may be written twice.
bool SameOutput(const std::string& first, const std::string& second) {
  std::error_code error;
  if (fs::exists(first, error)) return Replaces(first, second);
  const auto destination = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(FollowLinks(path), error), error);
  };
  return !destination(first).empty() &&
         destination(first) == destination(second);
}

}  // namespace

absl::Status CheckFileClashes(absl::Span<const Option> options) {
  const std::vector<NamedFile> files = FilesOf(options);
  for (const NamedFile& output : files) {
    if (!output.use.written) continue;
    for (const NamedFile& other : files) {
      if (&other == &output) continue;
      if (other.use.written ? SameOutput(output.path, other.path)
                            : other.use.content != output.use.content &&
                                  Replaces(output.path, other.path)) {
        return UsageError(absl::StrCat(
            output.path, ": ", output.option, " would overwrite what is ",
            other.use.written ? "written for " : "read as ", other.option,
            "; name another file"));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace graft::cli
