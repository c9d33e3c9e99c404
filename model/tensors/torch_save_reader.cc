#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/match.h"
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

// TorchScript wants a container of one type to say so.
c10::TypePtr TypeOfElements(const std::vector<c10::IValue>& elements) {
  const auto type_of = [](const c10::IValue& element) -> c10::TypePtr {
    return element.isTensor() ? c10::TensorType::get()
                              : c10::unshapedType(element.type());
  };
  if (elements.empty()) return c10::AnyType::get();
  c10::TypePtr type = type_of(elements.front());
  for (const c10::IValue& element : elements) {
    if (*type_of(element) != *type) return c10::AnyType::get();
  }
  return type;
}

// What a UserDict or a UserList wraps, or null if `attributes` are not those of
// one. A tokenizer's result is one, and has its "encodings" too.
const Pickled* WrappedData(const Pickled& attributes) {
  const Pickled* data = attributes.Find("data");
  if (data == nullptr || (data->entries.empty() && data->kind != Kind::kList)) {
    return nullptr;
  }
  for (size_t i = 0; i < attributes.entries.size(); i += 2) {
    const std::string& name = attributes.entries[i]->text;
    if (name != "data" && name != "encodings" && !absl::StartsWith(name, "_")) {
      return nullptr;
    }
  }
  return data;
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
        return Instance(object, depth);
      case Kind::kGlobal:
        return Unsupported(Quoted(object.text));
      default:
        return Unsupported("bytes, a set or a storage");
    }
  }

 private:
  absl::StatusOr<c10::IValue> Instance(const Pickled& object, int depth) {
    if (!object.entries.empty()) return Dictionary(object, depth);
    if (!object.items.empty()) return Sequence(object, depth);
    const Pickled* state = object.state;
    if (state == nullptr) {
      return Unsupported("an object of class " + Quoted(object.callee->text));
    }
    // A class with __slots__ has them second, after its other attributes.
    if (state->kind == Kind::kTuple && state->items.size() == 2 &&
        state->items[1]->kind == Kind::kDict) {
      Pickled attributes = {.entries = state->items[0]->entries};
      std::ranges::copy(state->items[1]->entries,
                        std::back_inserter(attributes.entries));
      return Dictionary(attributes, depth);
    }
    const Pickled* data = WrappedData(*state);
    return Convert(data != nullptr ? *data : *state, depth + 1);
  }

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
    c10::impl::GenericDict dict(
        keys.empty() ? c10::StringType::get() : TypeOfElements(keys),
        TypeOfElements(values));
    for (size_t i = 0; i < keys.size(); ++i) {
      dict.insert_or_assign(keys[i], values[i]);
    }
    return c10::IValue(dict);
  }

  absl::StatusOr<c10::IValue> Call(const Pickled& call, int depth) {
    const absl::string_view function = call.callee->text;
    // Whatever is filled by key is a mapping.
    if (!call.entries.empty() || function == "collections.OrderedDict" ||
        function == "collections.defaultdict") {
      return Dictionary(call, depth);
    }
    if (function == "types.SimpleNamespace") return Instance(call, depth);
    if (function == "collections.deque") {
      // Its items follow the arguments, which are none or ((), maxlen).
      const bool bounded = call.items.size() >= 2 &&
                           call.items[0]->kind == Kind::kTuple &&
                           call.items[0]->items.empty();
      return Sequence(
          {.kind = Kind::kList,
           .items = {call.items.begin() + (bounded ? 2 : 0), call.items.end()}},
          depth);
    }
    if (function == "torch._utils._rebuild_tensor_v2" ||
        function == "torch._utils._rebuild_tensor_v3") {
      return Tensor(call.items, /*has_dtype=*/function.back() == '3');
    }
    if (!call.items.empty() &&
        (function == "torch._utils._rebuild_parameter" ||
         function == "torch._utils._rebuild_parameter_with_state" ||
         function == "torch.Size" ||
         absl::StartsWith(function, "torch.return_types."))) {
      return Convert(*call.items[0], depth + 1);
    }
    // A subclass, or a tensor with attributes: (function, class, arguments,
    // state). One without data of its own is made by a function unknown here.
    if (function == "torch._tensor._rebuild_from_type_v2" &&
        call.items.size() == 4) {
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
