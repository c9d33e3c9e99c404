// Brings a file into memory. A write to that memory never reaches the file, a
// pipe is read to its end, and errors name the path.

#ifndef GRAFT_MODEL_IO_MAPPED_FILE_H_
#define GRAFT_MODEL_IO_MAPPED_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "graft/model/io/bytes.h"

namespace graft {

// Maps the file itself. It may be replaced or deleted meanwhile, but not
// rewritten in place.
absl::StatusOr<Bytes> MapFile(const std::string& path);

// The file as it is now, whatever becomes of it. A large one is copied to an
// unnamed temporary file, which is mapped, so that its pages need not stay in
// memory; without room for that, it is read.
absl::StatusOr<Bytes> SnapshotFile(const std::string& path);

// A copy of a file's content, for text.
absl::StatusOr<std::string> ReadFile(const std::string& path);

}  // namespace graft

#endif  // GRAFT_MODEL_IO_MAPPED_FILE_H_
