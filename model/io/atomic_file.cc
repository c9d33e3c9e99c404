#include "graft/model/io/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"

namespace graft {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;  // Less the umask.

fs::path FolderOf(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : fs::path(".");
}

// Tries unused names beside `destination` until `create` succeeds, and returns
// that name. If it fails for another cause, returns "" and leaves errno set.
std::string CreateBeside(const fs::path& destination,
                         absl::FunctionRef<bool(const char*)> create) {
  static std::atomic<int> counter = 0;
  while (true) {
    std::string name = FolderOf(destination) /
                       absl::StrCat(".graft-", getpid(), "-", counter++);
    if (create(name.c_str())) return name;
    if (errno != EEXIST) return "";
  }
}

std::string PathOfDescriptor(int descriptor) {
  return absl::StrCat("/proc/self/fd/", descriptor);
}

// A file without a name leaves nothing behind if the process is killed. Returns
// -1 where the system has no such files, or no way to name one later.
int OpenUnnamed(const fs::path& folder) {
  const int descriptor =
      open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
  if (descriptor < 0) return -1;
  if (access(PathOfDescriptor(descriptor).c_str(), F_OK) == 0) {
    return descriptor;
  }
  close(descriptor);
  return -1;
}

}  // namespace

std::string FollowLinks(const std::string& link) {
  constexpr int kMostLinks = 40;
  fs::path path = link;
  std::error_code error;
  for (int i = 0; i < kMostLinks && fs::is_symlink(path, error); ++i) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return path;
}

absl::StatusOr<AtomicFile> AtomicFile::Create(const std::string& path) {
  AtomicFile file(path);
  ABSL_RETURN_IF_ERROR(file.Open());
  return file;
}

AtomicFile::AtomicFile(AtomicFile&& other) noexcept
    : path_(std::move(other.path_)),
      destination_(std::move(other.destination_)),
      temporary_(std::exchange(other.temporary_, {})),
      descriptor_(std::exchange(other.descriptor_, -1)),
      size_(other.size_),
      sent_to_disk_(other.sent_to_disk_) {}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status AtomicFile::Open() {
  if (path_.empty()) {
    return absl::InvalidArgumentError("the output path is empty");
  }
  struct stat existing{};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  if (!exists && errno != ENOENT) return Failure(errno);
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    return descriptor_ < 0 ? Failure(errno) : absl::OkStatus();
  }
  // A rename would replace a file that its owner made read-only.
  if (exists && access(path_.c_str(), W_OK) != 0) return Failure(errno);

  destination_ = FollowLinks(path_);
  descriptor_ = OpenUnnamed(FolderOf(destination_));
  if (descriptor_ < 0) {
    temporary_ = CreateBeside(destination_, [this](const char* name) {
      descriptor_ =
          open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kNewFileMode);
      return descriptor_ >= 0;
    });
    if (temporary_.empty()) return Failure(errno);
  }
  // Some file systems have no permissions, which is no reason to fail.
  if (exists) fchmod(descriptor_, existing.st_mode & ACCESSPERMS);
  return absl::OkStatus();
}

absl::Status AtomicFile::Append(absl::string_view bytes) {
  constexpr size_t kChunk = size_t{8} << 20;
  while (!bytes.empty()) {
    const ssize_t count =
        write(descriptor_, bytes.data(), std::min(bytes.size(), kChunk));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return Failure(errno);
    bytes.remove_prefix(count);
    size_ += count;
    if (size_ - sent_to_disk_ < kChunk) continue;
    // The disk then works meanwhile. Commit() waits for it, and finds any
    // error.
    sync_file_range(descriptor_, static_cast<off_t>(sent_to_disk_), 0,
                    SYNC_FILE_RANGE_WRITE);
    sent_to_disk_ = size_;
  }
  return absl::OkStatus();
}

absl::Status AtomicFile::Commit() {
  if (destination_.empty()) return absl::OkStatus();
  if (fsync(descriptor_) != 0 && errno != EINVAL) return Failure(errno);
  if (temporary_.empty()) {
    const std::string unnamed = PathOfDescriptor(descriptor_);
    temporary_ = CreateBeside(destination_, [&](const char* name) {
      return linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name,
                    AT_SYMLINK_FOLLOW) == 0;
    });
    if (temporary_.empty()) return Failure(errno);
  }
  if (close(std::exchange(descriptor_, -1)) != 0 ||
      std::rename(temporary_.c_str(), destination_.c_str()) != 0) {
    return Failure(errno);
  }
  temporary_.clear();
  return absl::OkStatus();
}

absl::Status AtomicFile::Failure(int error) const {
  std::string cause = std::generic_category().message(error);
  if (error == ENOENT) cause = "its folder does not exist; create it first";
  if (error == EISDIR) cause = "it is a folder; name a file in it";
  if (error == ENOSPC || error == EDQUOT) {
    cause = "the disk is full; free some space, or write elsewhere";
  }
  return {absl::ErrnoToStatusCode(error),
          absl::StrCat(path_, ": cannot write: ", cause)};
}

absl::Status WriteFileAtomically(const std::string& path,
                                 absl::string_view content) {
  ABSL_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  ABSL_RETURN_IF_ERROR(file.Append(content));
  return file.Commit();
}

}  // namespace graft
