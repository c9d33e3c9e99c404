#ifndef GRAFT_MODEL_IO_ATOMIC_FILE_H_
#define GRAFT_MODEL_IO_ATOMIC_FILE_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace graft {

// A file that appears whole or not at all. Until Commit() succeeds, whatever is
// at the path stays as it was, through a full disk, a kill or a power cut.
// A symbolic link is followed, and a replaced file's permissions are kept.
// A device or a pipe, such as /dev/stdout, is written directly.
// Errors name the path.
class AtomicFile {
 public:
  static absl::StatusOr<AtomicFile> Create(const std::string& path);

  AtomicFile(AtomicFile&& other) noexcept;
  AtomicFile& operator=(AtomicFile&&) = delete;
  // Discards what was not committed.
  ~AtomicFile();

  // Unbuffered.
  absl::Status Append(absl::string_view bytes);
  uint64_t size() const { return size_; }

  // Flushes the content to the disk and gives it its name. Call it once.
  absl::Status Commit();

 private:
  explicit AtomicFile(std::string path) : path_(std::move(path)) {}

  absl::Status Open();
  absl::Status Failure(int error) const;

  std::string path_;
  std::string destination_;  // With links resolved; empty for a device or pipe.
  std::string temporary_;    // Empty while the file has no name.
  int descriptor_ = -1;
  uint64_t size_ = 0;
  uint64_t sent_to_disk_ = 0;
};

// The file that a write to `link` goes to, which need not exist.
std::string FollowLinks(const std::string& link);

// Writes `content` as an AtomicFile.
absl::Status WriteFileAtomically(const std::string& path,
                                 absl::string_view content);

}  // namespace graft

#endif  // GRAFT_MODEL_IO_ATOMIC_FILE_H_
