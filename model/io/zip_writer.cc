#include "graft/model/io/zip_writer.h"

#include <libdeflate.h>

#include <algorithm>
#include <initializer_list>

#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/io/bytes.h"
#include "graft/model/io/zip_format.h"

namespace graft {
namespace {

constexpr auto kPut16 = AppendLittleEndian<uint16_t>;
constexpr auto kPut32 = AppendLittleEndian<uint32_t>;
constexpr auto kPut64 = AppendLittleEndian<uint64_t>;

constexpr absl::string_view kRoot = "archive/";
constexpr uint16_t kVersion = 45;  // The first with Zip64.
constexpr uint16_t kUtf8Names = 1 << 11;
constexpr uint16_t kFirstOf1980 = (1 << 5) | 1;
constexpr uint16_t kPaddingExtra = 0x4246;  // "FB", as PyTorch marks it.

uint32_t Narrowed(uint64_t number) {
  return std::min<uint64_t>(number, zip::kSeeZip64);
}

std::string Extra(uint16_t id, absl::string_view data) {
  std::string extra;
  kPut16(extra, id);
  kPut16(extra, data.size());
  return extra.append(data);
}

// The extra field for those of `fields` that overflow; empty if none does.
std::string Zip64Extra(std::initializer_list<uint64_t> fields) {
  std::string data;
  for (const uint64_t field : fields) {
    if (Narrowed(field) == zip::kSeeZip64) kPut64(data, field);
  }
  return data.empty() ? data : Extra(zip::kZip64Extra, data);
}

// What a record's local header and its directory entry have in common.
std::string Description(absl::string_view name, absl::string_view content) {
  std::string fields;
  kPut16(fields, kVersion);
  kPut16(fields, kUtf8Names);
  kPut16(fields, zip::kStored);
  kPut16(fields, 0);  // Midnight.
  kPut16(fields, kFirstOf1980);
  kPut32(fields, libdeflate_crc32(0, content.data(), content.size()));
  kPut32(fields, Narrowed(content.size()));
  kPut32(fields, Narrowed(content.size()));
  kPut16(fields, name.size());
  return fields;
}

}  // namespace

absl::Status ZipWriter::Add(absl::string_view name, absl::string_view content) {
  const std::string path = absl::StrCat(kRoot, name);
  if (path.size() > UINT16_MAX) {
    return absl::InvalidArgumentError(
        absl::StrCat("the record name ", Quoted(name), " is too long"));
  }
  const std::string description = Description(path, content);

  const std::string entry_extra =
      Zip64Extra({content.size(), content.size(), offset_});
  directory_.append(zip::kCentralHeader);
  kPut16(directory_, kVersion);
  directory_.append(description);
  kPut16(directory_, entry_extra.size());
  directory_.append(10, '\0');  // No comment, first disk, no attributes.
  kPut32(directory_, Narrowed(offset_));
  absl::StrAppend(&directory_, path, entry_extra);
  ++num_records_;

  std::string extra = Zip64Extra({content.size(), content.size()});
  const uint64_t unpadded = offset_ + zip::kLocalHeaderSize + path.size() +
                            extra.size() + zip::kExtraHeaderSize;
  extra += Extra(kPaddingExtra, std::string(-unpadded % Bytes::kAlignment, 0));
  std::string header = absl::StrCat(zip::kLocalHeader, description);
  kPut16(header, extra.size());
  ABSL_RETURN_IF_ERROR(Emit(absl::StrCat(header, path, extra)));
  return Emit(content);
}

absl::Status ZipWriter::Finish() {
  std::string end(zip::kEnd64);
  kPut64(end, zip::kEnd64Size - 12);  // What follows this field.
  kPut16(end, kVersion);
  kPut16(end, kVersion);
  kPut64(end, 0);  // Two disk numbers.
  kPut64(end, num_records_);
  kPut64(end, num_records_);
  kPut64(end, directory_.size());
  kPut64(end, offset_);

  end.append(zip::kEnd64Locator);
  kPut32(end, 0);  // First disk.
  kPut64(end, offset_ + directory_.size());
  kPut32(end, 1);  // Of one.

  const uint16_t count = std::min<uint64_t>(num_records_, UINT16_MAX);
  end.append(zip::kEnd);
  kPut32(end, 0);  // Two disk numbers.
  kPut16(end, count);
  kPut16(end, count);
  kPut32(end, Narrowed(directory_.size()));
  kPut32(end, Narrowed(offset_));
  kPut16(end, 0);  // No comment.

  ABSL_RETURN_IF_ERROR(Emit(directory_));
  return Emit(end);
}

absl::Status ZipWriter::Emit(absl::string_view bytes) {
  offset_ += bytes.size();
  return sink_(bytes);
}

}  // namespace graft
