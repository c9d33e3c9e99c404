#ifndef GRAFT_MODEL_IO_ZIP_READER_H_
#define GRAFT_MODEL_IO_ZIP_READER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/model/io/bytes.h"

namespace graft {

// Reads a zip file in place. LibTorch's own reader copies every record, and
// refuses the archives of PyTorch 2.6 and 2.7, which have no root folder.
class ZipReader {
 public:
  // True if `bytes` start as a zip file does, whole or not.
  static bool Recognizes(absl::string_view bytes);

  // Fails if the file is cut short or damaged, or if it would expand beyond
  // the limit.
  static absl::StatusOr<ZipReader> Open(Bytes file);

  // The outermost folder that holds `name`: "" or "root/".
  std::optional<std::string> FolderOf(absl::string_view name) const;
  // Makes all names relative to `folder`, and forgets what is outside it.
  void Enter(absl::string_view folder);

  // The records whose names start with `prefix`, sorted. Folders, and the
  // litter that macOS adds, are not records.
  std::vector<std::string> Names(absl::string_view prefix = "") const;
  bool Has(absl::string_view name) const { return records_.contains(name); }
  bool IsCompressed() const;

  // A record's content, checked against its checksum. Unless it is compressed,
  // it shares the file's memory, so read a record once if it is to be written.
  absl::StatusOr<Bytes> Read(absl::string_view name) const;

 private:
  struct Record {
    uint64_t size = 0;
    uint64_t stored_size = 0;
    uint64_t header_offset = 0;
    uint32_t checksum = 0;
    uint16_t method = 0;
    bool encrypted = false;
  };

  absl::Status ReadDirectory(absl::string_view directory);
  absl::StatusOr<Bytes> Extract(const Record& record) const;

  Bytes file_;
  std::map<std::string, Record, std::less<>> records_;
};

}  // namespace graft

#endif  // GRAFT_MODEL_IO_ZIP_READER_H_
