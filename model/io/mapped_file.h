#ifndef GRAFT_MODEL_IO_MAPPED_FILE_H_
#define GRAFT_MODEL_IO_MAPPED_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "graft/model/io/bytes.h"

namespace graft {

// Maps a file into memory. The mapping is private: a write to it never reaches
// the file. The file may be replaced or deleted meanwhile, but not rewritten in
// place. A pipe is read to its end instead. Errors name the path.
absl::StatusOr<Bytes> MapFile(const std::string& path);

// A copy of a file's content, for text.
absl::StatusOr<std::string> ReadFile(const std::string& path);

}  // namespace graft

#endif  // GRAFT_MODEL_IO_MAPPED_FILE_H_
