#ifndef GRAFT_MODEL_IO_ZIP_WRITER_H_
#define GRAFT_MODEL_IO_ZIP_WRITER_H_

#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace graft {

// Writes a zip file as PyTorch does: under one root folder, uncompressed, and
// with each record aligned so that a reader can map it. No dates go in, so the
// same records give the same bytes.
class ZipWriter {
 public:
  using Sink = std::function<absl::Status(absl::string_view bytes)>;

  explicit ZipWriter(Sink sink) : sink_(std::move(sink)) {}

  absl::Status Add(absl::string_view name, absl::string_view content);
  // Writes the directory. Call it once, last.
  absl::Status Finish();

 private:
  absl::Status Emit(absl::string_view bytes);

  Sink sink_;
  uint64_t offset_ = 0;
  uint64_t num_records_ = 0;
  std::string directory_;
};

}  // namespace graft

#endif  // GRAFT_MODEL_IO_ZIP_WRITER_H_
