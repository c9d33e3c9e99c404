// The format: the header's length in eight bytes, a JSON header that gives each
// tensor's dtype, shape and range of bytes, and those bytes.

#include "graft/model/tensors/safetensors.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/io/atomic_file.h"
#include "graft/model/io/json.h"
#include "graft/model/tensors/element_types.h"
#include "graft/model/tensors/raw_tensor.h"

namespace graft {
namespace {

constexpr size_t kLengthSize = sizeof(uint64_t);
constexpr absl::string_view kMetadataKey = "__metadata__";

absl::Status Truncated() {
  return absl::DataLossError(
      "the file is truncated or damaged; copy or save it again");
}

// `unclaimed` counts down, so that tensors cannot overlap to exhaust memory.
absl::StatusOr<at::Tensor> ReadTensor(const Json& entry, const Bytes& data,
                                      size_t& unclaimed) {
  const std::string& dtype = Text(Field(entry, "dtype"));
  const ElementType* type = FindElementType(&ElementType::safetensors, dtype);
  if (type == nullptr) {
    return absl::UnimplementedError(absl::StrCat(
        "its dtype ", Quoted(dtype), " is unknown; convert it to float32"));
  }
  const std::vector<int64_t> range = Integers(Field(entry, "data_offsets"));
  if (range.size() != 2 || range[0] < 0 || range[0] > range[1] ||
      std::cmp_greater(range[1], data.size()) ||
      std::cmp_greater(range[1] - range[0], unclaimed)) {
    return Truncated();
  }
  unclaimed -= range[1] - range[0];
  return DenseTensor(data.Slice(range[0], range[1] - range[0]),
                     type->scalar_type, Integers(Field(entry, "shape")));
}

struct Entry {
  absl::string_view name;
  absl::string_view dtype;
  at::Tensor tensor;
};

absl::StatusOr<Entry> MakeEntry(absl::string_view name,
                                const at::Tensor& tensor) {
  if (name == kMetadataKey) {
    return absl::InvalidArgumentError("safetensors reserves this name");
  }
  ABSL_ASSIGN_OR_RETURN(const at::Tensor storable, Storable(tensor));
  const ElementType& type =
      *FindElementType(&ElementType::scalar_type, storable.scalar_type());
  if (type.safetensors.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("safetensors has no dtype for ", type.python));
  }
  return Entry{name, type.safetensors, storable.contiguous()};
}

}  // namespace

absl::StatusOr<TensorsByName> ReadSafetensors(const Bytes& file) {
  if (file.size() < kLengthSize) return Truncated();
  const uint64_t length = LoadLittleEndian<uint64_t>(file.view(), 0);
  if (length > file.size() - kLengthSize) return Truncated();
  ABSL_ASSIGN_OR_RETURN(const Json header,
                        ParseJson(file.view().substr(kLengthSize, length)));
  const Bytes data =
      file.Slice(kLengthSize + length, file.size() - kLengthSize - length);

  TensorsByName tensors;
  size_t unclaimed = data.size();
  for (const auto& [name, entry] : Members(header)) {
    if (name == kMetadataKey) continue;
    absl::StatusOr<at::Tensor> tensor = ReadTensor(entry, data, unclaimed);
    ABSL_RETURN_IF_ERROR(InContext("tensor " + Quoted(name), tensor.status()));
    tensors[name] = *std::move(tensor);
  }
  return tensors;
}

absl::Status WriteSafetensors(
    const TensorsByName& tensors,
    const std::map<std::string, std::string>& metadata,
    const std::string& path) {
  std::vector<Entry> entries;
  for (const auto& [name, tensor] : tensors) {
    absl::StatusOr<Entry> entry = MakeEntry(name, tensor);
    ABSL_RETURN_IF_ERROR(InContext(
        absl::StrCat(path, ": tensor ", Quoted(name)), entry.status()));
    entries.push_back(*std::move(entry));
  }
  // The format allows no gaps, so the widest elements go first to stay aligned.
  std::ranges::stable_sort(entries, std::greater(), [](const Entry& entry) {
    return entry.tensor.itemsize();
  });

  Json header = Json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  size_t offset = 0;
  for (const auto& [name, dtype, tensor] : entries) {
    Json& entry = header[name];
    entry["dtype"] = dtype;
    entry["shape"] = tensor.sizes().vec();
    entry["data_offsets"] = Json::array({offset, offset + tensor.nbytes()});
    offset += tensor.nbytes();
  }
  std::string text = DumpJson(header);
  text.append(-(kLengthSize + text.size()) % Bytes::kAlignment, ' ');
  std::string length;
  AppendLittleEndian<uint64_t>(length, text.size());

  ABSL_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  ABSL_RETURN_IF_ERROR(file.Append(length + text));
  for (const Entry& entry : entries) {
    ABSL_RETURN_IF_ERROR(file.Append(SpannedBytes(entry.tensor)));
  }
  return file.Commit();
}

}  // namespace graft
