#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/graph.h"
#include "graft/ir/status.h"
#include "graft/model/io/zip_writer.h"
#include "graft/model/tensors/element_types.h"
#include "graft/model/tensors/pickle.h"
#include "graft/model/tensors/raw_tensor.h"
#include "graft/model/tensors/torch_save.h"

namespace graft {
namespace {

using enum PickleOp;

// Writes a pickle of protocol 2, and each tensor's storage to `zip`. LibTorch's
// pickle_save() cannot serve: torch.load(weights_only=True) refuses the type
// tags of its dicts and lists, and its uint16 and float8 tensors.
class Pickler {
 public:
  explicit Pickler(ZipWriter& zip) : zip_(zip) {}

  absl::StatusOr<std::string> Run(const c10::IValue& value) && {
    Emit(kProto);
    bytes_ += '\2';
    ABSL_RETURN_IF_ERROR(Any(value, 0));
    Emit(kStop);
    return std::move(bytes_);
  }

 private:
  void Emit(PickleOp op) { bytes_ += static_cast<char>(op); }

  void Int(int64_t number) {
    Emit(kLong1);
    bytes_ += static_cast<char>(sizeof number);
    AppendLittleEndian(bytes_, number);
  }

  void Ints(c10::IntArrayRef numbers) {
    Emit(kMark);
    for (const int64_t number : numbers) Int(number);
    Emit(kTuple);
  }

  void String(absl::string_view text) {
    Emit(kBinUnicode);
    AppendLittleEndian<uint32_t>(bytes_, text.size());
    bytes_ += text;
  }

  void Global(absl::string_view module, absl::string_view name) {
    Emit(kGlobal);
    absl::StrAppend(&bytes_, module, "\n", name, "\n");
  }

  absl::Status Any(const c10::IValue& value, int depth) {
    if (depth > kMaxNesting) {
      return absl::InvalidArgumentError("its containers nest too deeply");
    }
    if (value.isTensor()) return Tensor(value.toTensor());
    if (value.isTuple())
      return Items(value.toTupleRef().elements(), kTuple, depth);
    if (value.isList()) {
      Emit(kEmptyList);
      return Items(value.toListRef(), kAppends, depth);
    }
    if (value.isGenericDict()) {
      std::vector<c10::IValue> entries;
      for (const auto& entry : value.toGenericDict()) {
        entries.push_back(entry.key());
        entries.push_back(entry.value());
      }
      Emit(kEmptyDict);
      return Items(entries, kSetItems, depth);
    }
    if (value.isNone()) {
      Emit(kNone);
    } else if (value.isBool()) {
      Emit(value.toBool() ? kNewTrue : kNewFalse);
    } else if (value.isInt()) {
      Int(value.toInt());
    } else if (value.isDouble()) {
      Emit(kBinFloat);
      AppendLittleEndian(
          bytes_, __builtin_bswap64(std::bit_cast<uint64_t>(value.toDouble())));
    } else if (value.isString()) {
      String(value.toStringRef());
    } else {
      return absl::InvalidArgumentError(absl::StrCat(
          "a value of kind ", value.tagKind(), " cannot be saved"));
    }
    return absl::OkStatus();
  }

  absl::Status Items(c10::ArrayRef<c10::IValue> items, PickleOp close,
                     int depth) {
    Emit(kMark);
    for (const c10::IValue& item : items) {
      ABSL_RETURN_IF_ERROR(Any(item, depth + 1));
    }
    Emit(close);
    return absl::OkStatus();
  }

  absl::Status Tensor(const at::Tensor& original) {
    ABSL_ASSIGN_OR_RETURN(const at::Tensor tensor, Storable(original));
    const ElementType& type =
        *FindElementType(&ElementType::scalar_type, tensor.scalar_type());
    const bool typed = !type.storage.empty();
    const absl::string_view data = SpannedBytes(tensor);
    const std::string key = absl::StrCat(num_storages_++);

    Global("torch._utils", typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3");
    Emit(kMark);
    Emit(kMark);
    String("storage");
    Global(typed ? "torch" : "torch.storage",
           typed ? type.storage : "UntypedStorage");
    String(key);
    String("cpu");
    Int(data.size() / (typed ? tensor.itemsize() : 1));
    Emit(kTuple);
    Emit(kBinPersId);
    Int(0);  // The offset.
    Ints(tensor.sizes());
    Ints(tensor.strides());
    Emit(kNewFalse);                       // requires_grad.
    Global("collections", "OrderedDict");  // No hooks.
    Emit(kEmptyTuple);
    Emit(kReduce);
    if (!typed) Global("torch", type.python);
    Emit(kTuple);
    Emit(kReduce);
    return zip_.Add("data/" + key, data);
  }

  ZipWriter& zip_;
  std::string bytes_;
  int num_storages_ = 0;
};

}  // namespace

absl::StatusOr<std::string> WriteTorchSave(const c10::IValue& value) {
  std::string file;
  ZipWriter zip([&file](absl::string_view bytes) {
    file += bytes;
    return absl::OkStatus();
  });
  ABSL_ASSIGN_OR_RETURN(const std::string pickle, Pickler(zip).Run(value));
  ABSL_RETURN_IF_ERROR(zip.Add("data.pkl", pickle));
  ABSL_RETURN_IF_ERROR(zip.Finish());
  return file;
}

}  // namespace graft
