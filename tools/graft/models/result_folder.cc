#include "graft/tools/graft/models/result_folder.h"

#include <cerrno>
#include <cstdlib>
#include <map>
#include <set>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace graft::cli {

namespace fs = std::filesystem;

ResultFolder::~ResultFolder() {
  std::error_code ignored;
  if (!staging_.empty()) fs::remove_all(staging_, ignored);
}

absl::Status ResultFolder::Prepare(const ModelCall& call,
                                   const Dataset& calls) {
  if (fs::exists(path_) && !fs::is_directory(path_)) {
    return UsageError(absl::StrCat(
        path_.string(),
        ": it is a file, and a folder of inputs needs a folder as --output"));
  }
  std::set<fs::path> read = {fs::weakly_canonical(call.path)};
  for (size_t i = 0; i < calls.size(); ++i)
    read.insert(fs::weakly_canonical(calls.NameOf(i)));
  std::map<fs::path, std::string> sources;
  for (size_t i = 0; i < calls.size(); ++i) {
    const std::string source = calls.NameOf(i);
    const fs::path& destination = destinations_.emplace_back(
        path_ / fs::path(source)
                    .lexically_proximate(call.inputs_path)
                    .replace_extension(".safetensors"));
    if (read.contains(fs::weakly_canonical(destination)) ||
        fs::is_directory(destination)) {
      return UsageError(absl::StrCat(destination.string(),
                                     ": --output would overwrite an input or a "
                                     "folder; name another folder"));
    }
    if (const auto [other, is_new] = sources.try_emplace(destination, source);
        !is_new) {
      return absl::InvalidArgumentError(absl::StrCat(
          other->second, " and ", source, " would both have their results in ",
          destination.string(), "; rename one"));
    }
  }
  // On the same file system, so that the files can be renamed.
  const fs::path whole = fs::weakly_canonical(fs::absolute(path_) / "");
  std::string name =
      (fs::exists(whole) ? whole : whole.parent_path().parent_path()) /
      ".graft-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    return absl::ErrnoToStatus(errno, path_.string());
  staging_ = name;
  return absl::OkStatus();
}

std::string ResultFolder::StagedPath(size_t call) const {
  return staging_ / absl::StrCat(call, ".safetensors");
}

absl::Status ResultFolder::Commit() {
  std::error_code error;
  for (size_t i = 0; i < destinations_.size(); ++i) {
    fs::create_directories(destinations_[i].parent_path(), error);
    if (!error) fs::rename(StagedPath(i), destinations_[i], error);
    if (error)
      return absl::ErrnoToStatus(error.value(), destinations_[i].string());
  }
  return absl::OkStatus();
}

}  // namespace graft::cli
