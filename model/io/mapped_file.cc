#include "graft/model/io/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

#include "absl/cleanup/cleanup.h"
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

}  // namespace

absl::StatusOr<Bytes> MapFile(const std::string& path) {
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
  const size_t size = info.st_size;
  if (size == 0) return Bytes();

  // Without NORESERVE, a file larger than memory could not be mapped writable.
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
  if (data == MAP_FAILED) {
    if (errno == ENODEV) return ReadToEnd(path, descriptor);
    return Failure(path, errno);
  }
  return Bytes(
      std::shared_ptr<char>(static_cast<char*>(data),
                            [size](char* start) { munmap(start, size); }),
      size, /*mapped=*/true);
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const Bytes bytes, MapFile(path));
  return std::string(bytes.view());
}

}  // namespace graft
