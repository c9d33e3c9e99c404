#include "graft/model/tensors/tensor_folder.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <system_error>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "graft/ir/status.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/tensors/file_kind.h"

namespace graft {
namespace {

namespace fs = std::filesystem;

// graft reads the first five. The others are of arrays in some other form.
constexpr absl::string_view kDataExtensions[] = {
    ".safetensors", ".npy",  ".npz", ".pt",     ".pth",  ".arrow",
    ".bin",         ".ckpt", ".dat", ".h5",     ".hdf5", ".mat",
    ".parquet",     ".pb",   ".pkl", ".pickle", ".raw",  ".tfrecord"};

bool IsLitter(absl::string_view name) {
  return absl::StartsWith(name, "._") || name == ".DS_Store" ||
         name == "__MACOSX" || absl::EqualsIgnoreCase(name, "Thumbs.db") ||
         absl::EqualsIgnoreCase(name, "desktop.ini");
}

bool IsData(const fs::path& path) {
  const absl::StatusOr<Bytes> file = MapFile(path);
  const absl::StatusOr<FileKind> kind =
      file.ok() ? IdentifyFile(*file) : file.status();
  if (!kind.ok() && !absl::IsNotFound(kind.status())) return true;
  switch (kind.value_or(FileKind::kUnknown)) {
    case FileKind::kExported:
    case FileKind::kTorchScript:
    case FileKind::kSavedModule:
    case FileKind::kSavedProgram:
      return false;
    case FileKind::kBarePickle:
      return true;
    default:
      return (kind.ok() && HoldsTensors(*kind)) ||
             std::ranges::count(
                 kDataExtensions,
                 absl::AsciiStrToLower(path.extension().string())) > 0;
  }
}

// `seen` has the folders that were entered, since links may lead back to one.
absl::Status List(const fs::path& folder, std::set<fs::path>& seen,
                  TensorFolder& found) {
  std::error_code error;
  if (!seen.insert(fs::weakly_canonical(folder, error)).second) {
    return absl::OkStatus();
  }
  std::set<fs::path> paths;
  for (fs::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    paths.insert(entry->path());
  }
  if (error) return absl::ErrnoToStatus(error.value(), folder.string());
  for (const fs::path& path : paths) {
    const std::string name = path.filename();
    if (IsLitter(name)) continue;
    const fs::file_status status = fs::status(path, error);
    if (fs::is_directory(status) && !absl::StartsWith(name, ".")) {
      ABSL_RETURN_IF_ERROR(List(path, seen, found));
    } else if (fs::is_directory(status) || fs::is_other(status)) {
      found.others.push_back(path);
    } else {
      (IsData(path) ? found.data : found.others).push_back(path);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TensorFolder> ListTensorFolder(const std::string& folder) {
  std::set<fs::path> seen;
  TensorFolder found;
  ABSL_RETURN_IF_ERROR(List(folder, seen, found));
  std::ranges::sort(found.data);
  std::ranges::sort(found.others);
  return found;
}

}  // namespace graft
