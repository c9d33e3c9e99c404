#include "graft/model/io/mapped_file.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <optional>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"

namespace graft {
namespace {

absl::Status Failure(const std::string& path, int error) {
  return {
      absl::ErrnoToStatusCode(error),
      absl::StrCat(path, ": ",
                   error == ENOENT ? "no such file; check the path"
                                   : std::generic_category().message(error))};
}

absl::StatusOr<Bytes> ReadToEnd(const std::string& path, int descriptor) {
  std::string content;
  std::array<char, 1 << 16> buffer;
  while (true) {
    const ssize_t count = read(descriptor, buffer.data(), buffer.size());
    if (count == 0) return Bytes::Copy(content);
    if (count > 0) {
      content.append(buffer.data(), count);
    } else if (errno != EINTR) {
      return Failure(path, errno);
    }
  }
}

// A file that shrinks meanwhile comes out short, as a truncated one does.
absl::StatusOr<Bytes> Read(const std::string& path, int descriptor,
                           size_t size) {
  absl::StatusOr<Bytes> content = Bytes::Allocate(size);
  ABSL_RETURN_IF_ERROR(InContext(path, content.status()));
  size_t done = 0;
  while (done < size) {
    const ssize_t count = pread(descriptor, content->data() + done, size - done,
                                static_cast<off_t>(done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return Failure(path, errno);
    if (count > 0) done += count;
  }
  return content->Slice(0, done);
}

// Sets errno if it fails.
std::optional<Bytes> Map(int descriptor, size_t size) {
  // Without NORESERVE, a file larger than memory could not be mapped writable.
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
  if (data == MAP_FAILED) return std::nullopt;
  return Bytes(
      std::shared_ptr<char>(static_cast<char*>(data),
                            [size](char* start) { munmap(start, size); }),
      size, /*mapped=*/true);
}

// Leaves most of the disk to others, and to the model that is yet to be saved.
bool HasRoom(const std::filesystem::path& folder, size_t size) {
  constexpr size_t kShare = 4;
  std::error_code error;
  const std::filesystem::space_info space =
      std::filesystem::space(folder, error);
  rlimit largest_file{};  // A write beyond it would end the process.
  return !error && size <= space.available / kShare &&
         getrlimit(RLIMIT_FSIZE, &largest_file) == 0 &&
         size <= largest_file.rlim_cur;
}

std::optional<Bytes> MapCopy(int original, size_t size) {
  std::error_code error;
  const auto folder = std::filesystem::temp_directory_path(error);
  if (error || !HasRoom(folder, size)) return std::nullopt;
  const int copy = open(folder.c_str(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC,
                        S_IRUSR | S_IWUSR);
  if (copy < 0) return std::nullopt;
  const absl::Cleanup closer = [copy] { close(copy); };
  // Some file systems can share the blocks, which costs nothing.
  if (ioctl(copy, FICLONE, original) != 0) {
    off_t done = 0;
    while (sendfile(copy, original, &done, size - done) > 0) {
    }
  }
  struct stat info{};
  if (fstat(copy, &info) != 0 || static_cast<size_t>(info.st_size) != size) {
    return std::nullopt;
  }
  return Map(copy, size);
}

// `take` is given a regular file that is not empty, and its size.
absl::StatusOr<Bytes> Open(
    const std::string& path,
    absl::FunctionRef<absl::StatusOr<Bytes>(int, size_t)> take) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return Failure(path, errno);
  const absl::Cleanup closer = [descriptor] { close(descriptor); };

  struct stat info{};
  if (fstat(descriptor, &info) != 0) return Failure(path, errno);
  if (S_ISDIR(info.st_mode)) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, ": is a folder; name a file in it"));
  }
  if (S_ISFIFO(info.st_mode)) return ReadToEnd(path, descriptor);
  if (!S_ISREG(info.st_mode)) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, ": is a device or a socket; name a file"));
  }
  if (info.st_size == 0) return Bytes();
  return take(descriptor, info.st_size);
}

}  // namespace

absl::StatusOr<Bytes> MapFile(const std::string& path) {
  return Open(path, [&](int descriptor, size_t size) -> absl::StatusOr<Bytes> {
    if (std::optional<Bytes> mapped = Map(descriptor, size)) return *mapped;
    if (errno == ENODEV) return Read(path, descriptor, size);
    return Failure(path, errno);
  });
}

absl::StatusOr<Bytes> SnapshotFile(const std::string& path) {
  constexpr size_t kSmall = size_t{1} << 20;
  return Open(path, [&](int descriptor, size_t size) -> absl::StatusOr<Bytes> {
    if (size > kSmall) {
      if (std::optional<Bytes> copy = MapCopy(descriptor, size)) return *copy;
    }
    return Read(path, descriptor, size);
  });
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const Bytes bytes,
                        Open(path, [&](int descriptor, size_t size) {
                          return Read(path, descriptor, size);
                        }));
  return std::string(bytes.view());
}

}  // namespace graft
