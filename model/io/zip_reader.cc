#include "graft/model/io/zip_reader.h"

#include <libdeflate.h>

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/ir/status.h"
#include "graft/model/io/file_limits.h"
#include "graft/model/io/zip_format.h"

namespace graft {
namespace {

constexpr auto kU16 = LoadLittleEndian<uint16_t>;
constexpr auto kU32 = LoadLittleEndian<uint32_t>;
constexpr auto kU64 = LoadLittleEndian<uint64_t>;

absl::Status Damaged(absl::string_view cause) {
  return absl::DataLossError(absl::StrCat("the file is truncated or damaged (",
                                          cause,
                                          "); copy or download it again"));
}

bool Inside(absl::string_view bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset;
}

bool HasHeader(absl::string_view bytes, uint64_t offset,
               absl::string_view signature, size_t size) {
  return Inside(bytes, offset, size) &&
         absl::StartsWith(bytes.substr(offset), signature);
}

absl::StatusOr<absl::string_view> FindDirectory(absl::string_view file) {
  constexpr size_t kLongestEnd = zip::kEndSize + 0xFFFF;  // With its comment.
  const size_t tail = file.size() - std::min(file.size(), kLongestEnd);
  const size_t found = file.size() < zip::kEndSize
                           ? absl::string_view::npos
                           : file.substr(tail).rfind(
                                 zip::kEnd, file.size() - tail - zip::kEndSize);
  if (found == absl::string_view::npos) {
    return Damaged("its zip directory is missing");
  }
  const size_t end = tail + found;
  uint64_t size = kU32(file, end + 12);
  uint64_t offset = kU32(file, end + 16);

  const uint64_t locator = end - zip::kEnd64LocatorSize;
  if (HasHeader(file, locator, zip::kEnd64Locator, zip::kEnd64LocatorSize)) {
    const uint64_t end64 = kU64(file, locator + 8);
    if (!HasHeader(file, end64, zip::kEnd64, zip::kEnd64Size)) {
      return Damaged("its Zip64 directory is missing");
    }
    size = kU64(file, end64 + 40);
    offset = kU64(file, end64 + 48);
  }
  if (!Inside(file, offset, size)) {
    return Damaged("its zip directory lies outside it");
  }
  return file.substr(offset, size);
}

// Replaces each of `fields` that overflowed with its value from `extra`.
void WidenFields(absl::string_view extra,
                 std::initializer_list<uint64_t*> fields) {
  while (extra.size() >= zip::kExtraHeaderSize) {
    const uint16_t id = kU16(extra, 0);
    absl::string_view data =
        extra.substr(zip::kExtraHeaderSize, kU16(extra, 2));
    extra.remove_prefix(zip::kExtraHeaderSize + data.size());
    if (id != zip::kZip64Extra) continue;
    for (uint64_t* field : fields) {
      if (*field != zip::kSeeZip64 || data.size() < sizeof *field) continue;
      *field = kU64(data, 0);
      data.remove_prefix(sizeof *field);
    }
  }
}

bool IsLitter(absl::string_view name) {
  const absl::string_view base = name.substr(name.rfind('/') + 1);
  return base.empty() || base == ".DS_Store" || absl::StartsWith(base, "._");
}

absl::StatusOr<Bytes> Inflate(absl::string_view deflated, size_t size) {
  ABSL_ASSIGN_OR_RETURN(Bytes content, Bytes::Allocate(size));
  const std::unique_ptr<libdeflate_decompressor,
                        void (*)(libdeflate_decompressor*)>
      inflater(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (inflater == nullptr) return absl::ResourceExhaustedError("out of memory");
  if (libdeflate_deflate_decompress(inflater.get(), deflated.data(),
                                    deflated.size(), content.data(), size,
                                    nullptr) != LIBDEFLATE_SUCCESS) {
    return Damaged("it does not decompress");
  }
  return content;
}

uint32_t Checksum(const Bytes& bytes) {
  constexpr size_t kChunk = size_t{8} << 20;
  uint32_t checksum = 0;
  for (size_t start = 0; start < bytes.size(); start += kChunk) {
    const Bytes chunk =
        bytes.Slice(start, std::min(kChunk, bytes.size() - start));
    checksum = libdeflate_crc32(checksum, chunk.data(), chunk.size());
    chunk.Evict();
  }
  return checksum;
}

}  // namespace

bool ZipReader::Recognizes(absl::string_view bytes) {
  return absl::StartsWith(bytes, zip::kLocalHeader) ||
         absl::StartsWith(bytes, zip::kEnd);
}

absl::StatusOr<ZipReader> ZipReader::Open(Bytes file) {
  ZipReader reader;
  reader.file_ = std::move(file);
  ABSL_ASSIGN_OR_RETURN(const absl::string_view directory,
                        FindDirectory(reader.file_.view()));
  ABSL_RETURN_IF_ERROR(reader.ReadDirectory(directory));
  return reader;
}

absl::Status ZipReader::ReadDirectory(absl::string_view directory) {
  const uint64_t limit = kExpansionAllowance + kMaxExpansion * file_.size();
  uint64_t expanded = 0;
  uint64_t stored = 0;
  while (!directory.empty()) {
    if (!HasHeader(directory, 0, zip::kCentralHeader,
                   zip::kCentralHeaderSize)) {
      return Damaged("its zip directory is garbled");
    }
    const size_t name_size = kU16(directory, 28);
    const size_t extra_size = kU16(directory, 30);
    const size_t entry_size =
        zip::kCentralHeaderSize + name_size + extra_size + kU16(directory, 32);
    if (entry_size > directory.size()) {
      return Damaged("its zip directory is cut short");
    }
    Record record = {.size = kU32(directory, 24),
                     .stored_size = kU32(directory, 20),
                     .header_offset = kU32(directory, 42),
                     .checksum = kU32(directory, 16),
                     .method = kU16(directory, 10),
                     .encrypted = (kU16(directory, 8) & 1) != 0};
    std::string name(directory.substr(zip::kCentralHeaderSize, name_size));
    WidenFields(
        directory.substr(zip::kCentralHeaderSize + name_size, extra_size),
        {&record.size, &record.stored_size, &record.header_offset});
    directory.remove_prefix(entry_size);

    if (record.stored_size > file_.size() - stored) {
      return Damaged("its records are larger than it is");
    }
    if (record.size > limit - expanded) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the file would expand to more than ", limit,
          " bytes, the limit for its size; if you trust it, zip it again "
          "without compression"));
    }
    stored += record.stored_size;
    expanded += record.size;

    std::replace(name.begin(), name.end(), '\\', '/');  // Some Windows tools.
    // Of two records with one name the later wins, as in Python's zipfile.
    if (!IsLitter(name)) records_.insert_or_assign(std::move(name), record);
  }
  return absl::OkStatus();
}

std::optional<std::string> ZipReader::FolderOf(absl::string_view name) const {
  std::optional<std::string> outermost;
  for (const auto& [path, record] : records_) {
    absl::string_view folder = path;
    if (!absl::ConsumeSuffix(&folder, name)) continue;
    if (!folder.empty() && folder.back() != '/') continue;
    if (!outermost || folder.size() < outermost->size()) outermost = folder;
  }
  return outermost;
}

void ZipReader::Enter(absl::string_view folder) {
  std::map<std::string, Record, std::less<>> inside;
  for (const std::string& name : Names(folder)) {
    inside.emplace(name.substr(folder.size()), records_.at(name));
  }
  records_ = std::move(inside);
}

std::vector<std::string> ZipReader::Names(absl::string_view prefix) const {
  std::vector<std::string> names;
  for (auto it = records_.lower_bound(prefix);
       it != records_.end() && absl::StartsWith(it->first, prefix); ++it) {
    names.push_back(it->first);
  }
  return names;
}

bool ZipReader::IsCompressed() const {
  return std::ranges::any_of(records_, [](const auto& named) {
    return named.second.method != zip::kStored;
  });
}

absl::StatusOr<Bytes> ZipReader::Read(absl::string_view name) const {
  const auto record = records_.find(name);
  if (record == records_.end()) {
    return absl::DataLossError(absl::StrCat("the archive lacks its record ",
                                            Quoted(name), "; save it again"));
  }
  absl::StatusOr<Bytes> content = Extract(record->second);
  if (content.ok()) return content;
  return InContext(absl::StrCat("record ", Quoted(name)), content.status());
}

absl::StatusOr<Bytes> ZipReader::Extract(const Record& record) const {
  if (record.encrypted) {
    return absl::UnimplementedError(
        "it is encrypted; zip the archive again without a password");
  }
  if (record.method != zip::kStored && record.method != zip::kDeflated) {
    return absl::UnimplementedError(absl::StrCat(
        "it is compressed by zip method ", record.method,
        "; zip the archive again with Deflate or without compression"));
  }
  const absl::string_view file = file_.view();
  const uint64_t header = record.header_offset;
  if (!HasHeader(file, header, zip::kLocalHeader, zip::kLocalHeaderSize)) {
    return Damaged("its header is missing");
  }
  const uint64_t start = header + zip::kLocalHeaderSize +
                         kU16(file, header + 26) + kU16(file, header + 28);
  if (!Inside(file, start, record.stored_size)) {
    return Damaged("it lies outside the file");
  }
  Bytes content = file_.Slice(start, record.stored_size);
  if (record.method == zip::kDeflated) {
    const Bytes deflated = content;
    ABSL_ASSIGN_OR_RETURN(content, Inflate(deflated.view(), record.size));
    deflated.Evict();
  }
  if (content.size() != record.size) return Damaged("its sizes disagree");
  // PyTorch writes zero after torch.serialization.set_crc32_options(False).
  if (record.checksum != 0 && Checksum(content) != record.checksum) {
    return Damaged("its checksum is wrong");
  }
  return content;
}

}  // namespace graft
