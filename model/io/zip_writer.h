#ifndef GRAFT_MODEL_IO_ZIP_WRITER_H_
#define GRAFT_MODEL_IO_ZIP_WRITER_H_

#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace caffe2::serialize {
class PyTorchStreamWriter;
}  // namespace caffe2::serialize

namespace graft {

// LibTorch's writer of zip files, with statuses for its exceptions. Records lie
// under one root folder, uncompressed, and aligned so that a reader can map
// them. No dates go in, so the same records give the same bytes.
class ZipWriter {
 public:
  using Sink = std::function<absl::Status(absl::string_view bytes)>;

  explicit ZipWriter(Sink sink);
  ZipWriter(const ZipWriter&) = delete;
  ZipWriter& operator=(const ZipWriter&) = delete;
  ~ZipWriter();

  // After an error, nothing more reaches the sink.
  absl::Status Add(absl::string_view name, absl::string_view content);
  // Writes the directory, after the records that PyTorch adds to each file: a
  // version and a byte order if there are none, and a digest. Call it last.
  absl::Status Finish();

 private:
  Sink sink_;
  absl::Status status_;
  std::unique_ptr<caffe2::serialize::PyTorchStreamWriter> writer_;
};

}  // namespace graft

#endif  // GRAFT_MODEL_IO_ZIP_WRITER_H_
