#include "graft/model/pt2/payloads.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/pt2/literals.h"
#include "graft/model/tensors/raw_tensor.h"
#include "graft/model/tensors/torch_save.h"

namespace graft::pt2 {
namespace {

struct Group {
  std::string Folder() const { return absl::StrCat("data/", name, "/"); }
  std::string Config(absl::string_view program) const {
    return absl::StrCat(Folder(), program, "_", name, "_config.json");
  }

  absl::string_view name;
  absl::string_view record_prefix;
  absl::string_view flat_record;  // In PyTorch 2.6 and 2.7.
};

constexpr Group kWeights = {"weights", "weight_", "serialized_state_dict.pt"};
constexpr Group kConstants = {"constants", "tensor_",
                              "serialized_constants.pt"};

std::vector<int64_t> ReadInts(const Json& sym_ints) {
  std::vector<int64_t> ints;
  for (const Json& sym_int : Items(sym_ints)) {
    ints.push_back(Integer(Field(sym_int, "as_int")));
  }
  return ints;
}

Json WriteInts(c10::IntArrayRef ints) {
  Json sym_ints = Json::array();
  for (const int64_t number : ints)
    sym_ints.push_back(Tagged("as_int", number));
  return sym_ints;
}

absl::Status NotAPlainTensor() {
  return absl::UnimplementedError(
      "it is a tensor subclass or a Python or TorchBind object, which graft "
      "does not unpickle; for a subclass, such as torchao's quantize_() makes, "
      "call run_decompositions() on the exported program and save that");
}

class GroupReader {
 public:
  GroupReader(const ZipReader& zip, const Group& group, Tensors& tensors)
      : zip_(zip), group_(group), tensors_(tensors) {}

  absl::Status Read(absl::string_view program) {
    if (zip_.Has(group_.flat_record)) return ReadPickled(group_.flat_record);
    const std::string pickled = absl::StrCat(group_.Folder(), program, ".pt");
    if (zip_.Has(pickled)) return ReadPickled(pickled);  // PyTorch 2.8.

    ABSL_ASSIGN_OR_RETURN(const Bytes text, zip_.Read(group_.Config(program)));
    ABSL_ASSIGN_OR_RETURN(const Json config, ParseJson(text.view()));
    for (const auto& [name, entry] : Members(Field(config, "config"))) {
      absl::StatusOr<at::Tensor> tensor = ReadRaw(entry);
      ABSL_RETURN_IF_ERROR(
          InContext("tensor " + Quoted(name), tensor.status()));
      tensors_.try_emplace(name, *std::move(tensor));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status ReadPickled(absl::string_view record) {
    ABSL_ASSIGN_OR_RETURN(const Bytes bytes, zip_.Read(record));
    if (bytes.size() == 0) return absl::OkStatus();
    const absl::StatusOr<c10::IValue> saved = ReadNestedTorchSave(bytes);
    ABSL_RETURN_IF_ERROR(InContext("record " + Quoted(record), saved.status()));
    if (!saved->isGenericDict()) return Damaged("its weights are not a dict");
    for (const auto& entry : saved->toGenericDict()) {
      if (!entry.key().isString() || !entry.value().isTensor()) continue;
      tensors_.try_emplace(entry.key().toStringRef(), entry.value().toTensor());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<at::Tensor> ReadRaw(const Json& entry) {
    if (Flag(Field(entry, "use_pickle"))) return NotAPlainTensor();
    const Json& meta = Field(entry, "tensor_meta");
    if (Integer(Field(meta, "layout")) != kStridedLayout) {
      return absl::UnimplementedError(
          "it is not dense; call to_dense() on it, and export again");
    }
    const std::string record =
        group_.Folder() + Text(Field(entry, "path_name"));
    c10::Storage& storage = storages_[record];
    if (!storage) {
      ABSL_ASSIGN_OR_RETURN(Bytes bytes, zip_.Read(record));
      ABSL_ASSIGN_OR_RETURN(storage, StorageOver(std::move(bytes)));
    }
    ABSL_ASSIGN_OR_RETURN(const ElementType* type,
                          ReadElementType(Field(meta, "dtype")));
    return ViewOf(storage, type->scalar_type, ReadInts(Field(meta, "sizes")),
                  ReadInts(Field(meta, "strides")),
                  Integer(Field(Field(meta, "storage_offset"), "as_int")));
  }

  const ZipReader& zip_;
  const Group& group_;
  Tensors& tensors_;
  absl::flat_hash_map<std::string, c10::Storage> storages_;
};

using Sharers = std::vector<const StoredTensor*>;

// PyTorch reads a record as one dtype, so views of another get their own.
std::vector<Sharers> GroupByRecord(const std::vector<StoredTensor>& tensors,
                                   bool weights) {
  std::vector<Sharers> records;
  absl::flat_hash_map<std::pair<const void*, c10::ScalarType>, size_t> index;
  for (const StoredTensor& stored : tensors) {
    if (stored.is_weight() != weights) continue;
    const at::Tensor& tensor = stored.tensor;
    size_t record = records.size();
    if (tensor.numel() > 0) {
      const auto key = std::pair(tensor.storage().unsafeGetStorageImpl(),
                                 tensor.scalar_type());
      record = index.try_emplace(key, record).first->second;
    }
    if (record == records.size()) records.emplace_back();
    records[record].push_back(&stored);
  }
  return records;
}

absl::string_view RecordContent(const Sharers& sharers, bool whole_storage) {
  const at::Tensor& first = sharers.front()->tensor;
  if (first.numel() == 0) return {};
  if (whole_storage) {
    const size_t size = first.storage().nbytes();
    return {static_cast<const char*>(first.storage().data()),
            size - size % first.itemsize()};
  }
  const char* begin = SpannedBytes(first).data();
  const char* end = begin;
  for (const StoredTensor* stored : sharers) {
    const absl::string_view span = SpannedBytes(stored->tensor);
    begin = std::min(begin, span.data());
    end = std::max(end, span.data() + span.size());
  }
  return {begin, static_cast<size_t>(end - begin)};
}

absl::Status WriteGroup(const Group& group, const std::vector<Sharers>& records,
                        bool whole_storages, ZipWriter& zip) {
  Json config = Json::object();
  for (size_t i = 0; i < records.size(); ++i) {
    const std::string record = absl::StrCat(group.record_prefix, i);
    const absl::string_view content = RecordContent(records[i], whole_storages);
    ABSL_RETURN_IF_ERROR(zip.Add(group.Folder() + record, content));
    for (const StoredTensor* stored : records[i]) {
      Json& entry = config[stored->name];
      entry["path_name"] = record;
      entry["is_param"] = stored->kind == StoredTensor::Kind::kParameter;
      entry["use_pickle"] = false;
      entry["tensor_meta"] =
          stored->Meta((SpannedBytes(stored->tensor).data() - content.data()) /
                       stored->tensor.element_size());
    }
  }
  return zip.Add(group.Config("model"),
                 DumpJson(Tagged("config", std::move(config))));
}

}  // namespace

absl::StatusOr<Tensors> ReadPayloads(const ZipReader& zip,
                                     absl::string_view program) {
  ABSL_RETURN_IF_ERROR(CheckByteOrder(zip));
  Tensors tensors;
  ABSL_RETURN_IF_ERROR(GroupReader(zip, kWeights, tensors).Read(program));
  ABSL_RETURN_IF_ERROR(GroupReader(zip, kConstants, tensors).Read(program));
  return tensors;
}

Json StoredTensor::Meta(int64_t offset) const {
  const ElementType& type =
      *FindElementType(&ElementType::scalar_type, tensor.scalar_type());
  return TensorMeta(type.exported, WriteInts(tensor.sizes()),
                    WriteInts(tensor.strides()), offset, requires_grad);
}

absl::Status WritePayloads(const std::vector<StoredTensor>& tensors,
                           bool whole_storages, ZipWriter& zip) {
  ABSL_RETURN_IF_ERROR(WriteGroup(
      kWeights, GroupByRecord(tensors, /*weights=*/true), whole_storages, zip));
  return WriteGroup(kConstants, GroupByRecord(tensors, /*weights=*/false),
                    whole_storages, zip);
}

}  // namespace graft::pt2
