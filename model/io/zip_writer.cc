#include "graft/model/io/zip_writer.h"

#include <caffe2/serialize/inline_container.h>

#include <cstddef>
#include <string>
#include <utility>

#include "graft/model/exceptions.h"

namespace graft {

ZipWriter::ZipWriter(Sink sink)
    : sink_(std::move(sink)),
      // The sink's errors are kept from LibTorch, which would lose their cause.
      writer_(std::make_unique<caffe2::serialize::PyTorchStreamWriter>(
          [this](const void* bytes, size_t size) {
            if (status_.ok()) {
              status_ = sink_({static_cast<const char*>(bytes), size});
            }
            return size;
          })) {}

// Left to itself, LibTorch would finish an abandoned file, and end the process
// if that failed.
ZipWriter::~ZipWriter() {
  status_.Update(absl::CancelledError());
  Finish().IgnoreError();
}

absl::Status ZipWriter::Add(absl::string_view name, absl::string_view content) {
  status_.Update(CatchExceptions([&] {
    writer_->writeRecord(std::string(name), content.data(), content.size());
    return absl::OkStatus();
  }));
  return status_;
}

absl::Status ZipWriter::Finish() {
  status_.Update(CatchExceptions([&] {
    if (!writer_->finalized()) writer_->writeEndOfFile();
    return absl::OkStatus();
  }));
  return status_;
}

}  // namespace graft
