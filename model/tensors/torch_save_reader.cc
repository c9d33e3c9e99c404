#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/ir/graph.h"
#include "graft/ir/status.h"
#include "graft/model/io/file_limits.h"
#include "graft/model/io/zip_reader.h"
#include "graft/model/tensors/element_types.h"
#include "graft/model/tensors/pickle.h"
#include "graft/model/tensors/raw_tensor.h"
#include "graft/model/tensors/torch_save.h"

namespace graft {
namespace {

using Kind = Pickled::Kind;

absl::Status DamagedTensor() {
  return absl::DataLossError("a tensor in it is damaged; save it again");
}

absl::Status Unsupported(absl::string_view what) {
  return absl::InvalidArgumentError(
      absl::StrCat("it holds ", what,
                   ", which graft does not unpickle; save dense tensors and "
                   "numbers, in tuples, lists or dicts"));
}

absl::StatusOr<std::vector<int64_t>> IntegersOf(const Pickled& tuple) {
  if (tuple.kind != Kind::kTuple) return DamagedTensor();
  std::vector<int64_t> integers;
  for (const Pickled* item : tuple.items) {
    if (item->kind != Kind::kInt) return DamagedTensor();
    integers.push_back(item->integer);
  }
  return integers;
}

// TorchScript wants a container of tensors to say that it is one.
c10::TypePtr TypeOfElements(const std::vector<c10::IValue>& elements) {
  if (!elements.empty() &&
      std::ranges::all_of(elements, &c10::IValue::isTensor)) {
    return c10::TensorType::get();
  }
  return c10::AnyType::get();
}

class Converter {
 public:
  explicit Converter(const ZipReader& zip) : zip_(zip) {}

  absl::StatusOr<c10::IValue> Convert(const Pickled& object, int depth) {
    // A shared object is converted once for each reference, so count them.
    spent_ += 1 + object.text.size() / sizeof(c10::IValue);
    if (depth > kMaxNesting || spent_ > kMaxPickleObjects) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "its pickle nests deeper than the limit of ", kMaxNesting,
          ", or has more items than the limit of ", kMaxPickleObjects));
    }
    switch (object.kind) {
      case Kind::kNone:
        return c10::IValue();
      case Kind::kBool:
        return c10::IValue(object.integer != 0);
      case Kind::kInt:
        return c10::IValue(object.integer);
      case Kind::kFloat:
        return c10::IValue(object.real);
      case Kind::kString:
        return c10::IValue(object.text);
      case Kind::kTuple:
      case Kind::kList:
        return Sequence(object, depth);
      case Kind::kDict:
        return Dictionary(object, depth);
      case Kind::kCall:
        return Call(object, depth);
      case Kind::kInstance:
        if (object.state == nullptr && !object.items.empty()) {
          return Sequence(object, depth);  // A named tuple.
        }
        return Unsupported("an object of class " + Quoted(object.callee->text));
      case Kind::kGlobal:
        return Unsupported(Quoted(object.text));
      default:
        return Unsupported("bytes, a set or a storage");
    }
  }

 private:
  absl::StatusOr<c10::IValue> Sequence(const Pickled& object, int depth) {
    std::vector<c10::IValue> items;
    for (const Pickled* item : object.items) {
      ABSL_ASSIGN_OR_RETURN(items.emplace_back(), Convert(*item, depth + 1));
    }
    if (object.kind != Kind::kList) {
      return c10::IValue(c10::ivalue::Tuple::create(std::move(items)));
    }
    c10::impl::GenericList list(TypeOfElements(items));
    for (c10::IValue& item : items) list.push_back(std::move(item));
    return c10::IValue(list);
  }

  absl::StatusOr<c10::IValue> Dictionary(const Pickled& object, int depth) {
    std::vector<c10::IValue> keys;
    std::vector<c10::IValue> values;
    for (size_t i = 0; i + 1 < object.entries.size(); i += 2) {
      ABSL_ASSIGN_OR_RETURN(keys.emplace_back(),
                            Convert(*object.entries[i], depth + 1));
      if (!keys.back().isString() && !keys.back().isInt()) {
        return Unsupported("a dict whose keys are not strings or integers");
      }
      ABSL_ASSIGN_OR_RETURN(values.emplace_back(),
                            Convert(*object.entries[i + 1], depth + 1));
    }
    c10::TypePtr key_type = c10::AnyType::get();
    if (std::ranges::all_of(keys, &c10::IValue::isString)) {
      key_type = c10::StringType::get();
    }
    c10::impl::GenericDict dict(key_type, TypeOfElements(values));
    for (size_t i = 0; i < keys.size(); ++i) {
      dict.insert_or_assign(keys[i], values[i]);
    }
    return c10::IValue(dict);
  }

  absl::StatusOr<c10::IValue> Call(const Pickled& call, int depth) {
    const absl::string_view function = call.callee->text;
    if (function == "collections.OrderedDict" ||
        function == "collections.defaultdict") {
      return Dictionary(call, depth);
    }
    if (function == "torch._utils._rebuild_tensor_v2" ||
        function == "torch._utils._rebuild_tensor_v3") {
      return Tensor(call.items, /*has_dtype=*/function.back() == '3');
    }
    if (!call.items.empty() &&
        (function == "torch._utils._rebuild_parameter" ||
         function == "torch._utils._rebuild_parameter_with_state" ||
         function == "torch.Size")) {
      return Convert(*call.items[0], depth + 1);
    }
    // A tensor with Python attributes: (function, class, arguments, state).
    if (function == "torch._tensor._rebuild_from_type_v2" &&
        call.items.size() == 4) {
      if (call.items[1]->text != "torch.Tensor") {
        return Unsupported("the tensor subclass " +
                           Quoted(call.items[1]->text));
      }
      return Convert({.kind = Kind::kCall,
                      .items = call.items[2]->items,
                      .callee = call.items[0]},
                     depth + 1);
    }
    return Unsupported("an object made by " + Quoted(function));
  }

  // `args` is (storage, offset, sizes, strides, requires_grad, hooks), then the
  // dtype if `has_dtype`, then any flags. The storage is identified by
  // ("storage", class, key, device, length).
  absl::StatusOr<c10::IValue> Tensor(const std::vector<const Pickled*>& args,
                                     bool has_dtype) {
    const size_t required = has_dtype ? 7 : 6;
    if (args.size() < required || args[0]->kind != Kind::kPersistent ||
        args[0]->items.size() != 5 || args[1]->kind != Kind::kInt) {
      return DamagedTensor();
    }
    const absl::string_view dtype =
        (has_dtype ? args[6] : args[0]->items[1])->text;
    const ElementType* type = FindElementType(
        has_dtype ? &ElementType::python : &ElementType::storage,
        absl::StripPrefix(dtype, "torch."));
    if (type == nullptr) return Unsupported("a tensor of " + Quoted(dtype));
    ABSL_ASSIGN_OR_RETURN(c10::Storage storage,
                          Storage(args[0]->items[2]->text));
    ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> sizes,
                          IntegersOf(*args[2]));
    ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> strides,
                          IntegersOf(*args[3]));
    absl::StatusOr<at::Tensor> tensor =
        ViewOf(std::move(storage), type->scalar_type, sizes, strides,
               args[1]->integer);
    ABSL_RETURN_IF_ERROR(InContext("a tensor in it", tensor.status()));
    if (args.size() > required) {
      const auto is_set = [&](absl::string_view name) {
        const Pickled* flag = args[required]->Find(name);
        return flag != nullptr && flag->integer != 0;
      };
      if (is_set("conj")) *tensor = tensor->conj();
      if (is_set("neg")) *tensor = tensor->_neg_view();
    }
    return c10::IValue(*std::move(tensor));
  }

  absl::StatusOr<c10::Storage> Storage(const std::string& key) {
    c10::Storage& storage = storages_[key];
    if (!storage) {
      ABSL_ASSIGN_OR_RETURN(Bytes bytes, zip_.Read("data/" + key));
      ABSL_ASSIGN_OR_RETURN(storage, StorageOver(std::move(bytes)));
    }
    return storage;
  }

  const ZipReader& zip_;
  absl::flat_hash_map<std::string, c10::Storage> storages_;
  int64_t spent_ = 0;
};

absl::StatusOr<c10::IValue> Read(ZipReader& zip) {
  zip.Enter(zip.FolderOf("data.pkl").value_or(""));
  ABSL_RETURN_IF_ERROR(CheckByteOrder(zip));
  ABSL_ASSIGN_OR_RETURN(const Bytes pickled, zip.Read("data.pkl"));
  ABSL_ASSIGN_OR_RETURN(const Pickle pickle, Pickle::Parse(pickled.view()));
  return Converter(zip).Convert(pickle.root(), 0);
}

}  // namespace

absl::StatusOr<c10::IValue> ReadTorchSave(Bytes file) {
  ABSL_ASSIGN_OR_RETURN(ZipReader zip, ZipReader::Open(std::move(file)));
  return Read(zip);
}

absl::StatusOr<c10::IValue> ReadNestedTorchSave(Bytes record) {
  ABSL_ASSIGN_OR_RETURN(ZipReader zip, ZipReader::Open(std::move(record)));
  if (!zip.IsCompressed()) return Read(zip);
  return absl::DataLossError(
      "it is a compressed zip file inside the archive, which PyTorch never "
      "writes; compress only the archive itself");
}

absl::Status CheckByteOrder(const ZipReader& zip) {
  if (!zip.Has("byteorder")) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Bytes order, zip.Read("byteorder"));
  if (order.view() != "big") return absl::OkStatus();
  return absl::UnimplementedError(
      "it was saved on a big-endian machine; save it on a little-endian one");
}

}  // namespace graft
