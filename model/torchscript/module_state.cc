#include "graft/model/torchscript/module_state.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace graft {
namespace {

// True if sizes, strides and memory say all that there is to say of `tensor`.
bool IsPlain(const at::Tensor& tensor) {
  return tensor.layout() == c10::kStrided && tensor.has_storage() &&
         !tensor.is_quantized() && !tensor.is_nested() && !tensor.is_conj() &&
         !tensor.is_neg();
}

bool IsData(const c10::IValue& value) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    return tensor.defined() && tensor.has_storage() && !tensor.is_nested();
  }
  if (IsContainer(value)) return std::ranges::all_of(Contents(value), IsData);
  // TorchScript would merge it with 0.0.
  if (IsNegativeZero(value)) return false;
  return value.isNone() || value.isScalar() || value.isString() ||
         value.isDevice() || value.isEnum();
}

c10::IValue Detached(const c10::IValue& value) {
  if (value.isTensor() && value.toTensor().requires_grad()) {
    return value.toTensor().detach();
  }
  std::vector<c10::IValue> contents = Contents(value);
  bool changed = false;
  for (c10::IValue& element : contents) {
    c10::IValue detached = Detached(element);
    changed |= Identity(detached) != Identity(element);
    element = std::move(detached);
  }
  return changed ? WithContents(value, std::move(contents)) : value;
}

}  // namespace

bool IsModule(const c10::IValue& value) {
  return value.isObject() && value.toObjectRef().type()->is_module();
}

bool IsContainer(const c10::IValue& value) {
  return value.isList() || value.isTuple() || value.isGenericDict();
}

bool IsPackedWeights(const c10::Type& type) {
  const auto* named = type.castRaw<c10::ClassType>();
  if (named == nullptr || !named->name()) return false;
  const std::string& name = named->name()->qualifiedName();
  return absl::StartsWith(name, "__torch__.torch.classes.") &&
         (absl::StrContains(name, "PackedParams") ||
          absl::StrContains(name, "CellParams") ||
          absl::StrContains(name, "OpContext"));
}

const void* Identity(const c10::IValue& value) {
  if (value.isTensor()) return value.unsafeToTensorImpl();
  return IsContainer(value) || value.isObject() ? value.internalToPointer()
                                                : nullptr;
}

std::vector<c10::IValue> Contents(const c10::IValue& value) {
  if (value.isList()) return value.toListRef().vec();
  if (value.isTuple()) return value.toTupleRef().elements().vec();
  if (value.isObject() && !value.isCustomClass()) {
    return value.toObjectRef().slots();
  }
  std::vector<c10::IValue> contents;
  if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) {
      contents.push_back(entry.key());
      contents.push_back(entry.value());
    }
  }
  return contents;
}

c10::IValue WithContents(const c10::IValue& like,
                         std::vector<c10::IValue> contents) {
  if (like.isList()) {
    c10::impl::GenericList list(like.toList().elementType());
    for (c10::IValue& element : contents) list.push_back(std::move(element));
    return list;
  }
  if (like.isTuple()) {
    return c10::ivalue::Tuple::createNamed(std::move(contents),
                                           like.toTupleRef().type());
  }
  if (like.isGenericDict()) {
    const c10::impl::GenericDict original = like.toGenericDict();
    c10::impl::GenericDict dictionary(original.keyType(), original.valueType());
    for (size_t i = 0; i < contents.size(); i += 2) {
      dictionary.insert(contents[i], contents[i + 1]);
    }
    return dictionary;
  }
  const c10::ClassTypePtr type = like.toObjectRef().type();
  ScriptObject object = c10::ivalue::Object::create(
      c10::StrongTypePtr(type->compilation_unit(), type), contents.size());
  for (size_t slot = 0; slot < contents.size(); ++slot) {
    object->setSlot(slot, std::move(contents[slot]));
  }
  return object;
}

bool IsNegativeZero(const c10::IValue& value) {
  if (value.isComplexDouble()) {
    const c10::complex<double> number = value.toComplexDouble();
    return IsNegativeZero(number.real()) || IsNegativeZero(number.imag());
  }
  return value.isDouble() && value.toDouble() == 0 &&
         std::signbit(value.toDouble());
}

bool CanBeConstant(const c10::IValue& value) {
  if (!value.isObject()) return IsData(value);
  return !IsModule(value) &&
         std::ranges::all_of(Contents(value), CanBeConstant);
}

c10::IValue AsConstant(const c10::IValue& value) {
  c10::IValue constant = Detached(value);
  if (!constant.isObject() ||
      constant.toObjectRef().is_weak_compilation_ref()) {
    return constant;
  }
  return constant.toObjectRef().copy_to_weak_compilation_ref();
}

std::vector<ScriptObject> ModulesOf(const ScriptObject& root) {
  std::vector<ScriptObject> modules = {root};
  absl::flat_hash_set<const void*> seen = {root.get()};
  for (size_t i = 0; i < modules.size(); ++i) {
    for (const c10::IValue& slot : modules[i]->slots()) {
      if (IsModule(slot) && seen.insert(Identity(slot)).second) {
        modules.push_back(slot.toObject());
      }
    }
  }
  return modules;
}

std::string JoinPath(absl::string_view parent, absl::string_view name) {
  return absl::StrCat(parent, parent.empty() || name.empty() ? "" : ".", name);
}

std::optional<std::pair<ScriptObject, std::string>> FindOwner(
    const ScriptObject& root, absl::string_view path) {
  std::vector<std::string> names = absl::StrSplit(path, '.');
  ScriptObject owner = root;
  for (size_t i = 0; i + 1 < names.size(); ++i) {
    const auto slot = owner->type()->findAttributeSlot(names[i]);
    if (!slot || !IsModule(owner->getSlot(*slot))) return std::nullopt;
    owner = owner->getSlot(*slot).toObject();
  }
  return std::pair(std::move(owner), std::move(names.back()));
}

bool HasMember(const ScriptObject& root, absl::string_view path) {
  const auto found = FindOwner(root, path);
  return found && (jit::Module(found->first).hasattr(found->second) ||
                   found->first->type()->hasMethod(found->second));
}

const c10::IValue* AttributeReader::Find(const c10::ivalue::Object& object,
                                         absl::string_view name) {
  const auto [known, is_new] = slots_.try_emplace(object.type());
  auto& [type, slots] = *known;
  for (size_t slot = 0; is_new && slot < type->numAttributes(); ++slot) {
    slots.emplace(type->getAttributeName(slot), slot);
  }
  const auto found = slots.find(name);
  return found == slots.end() ? nullptr : &object.getSlot(found->second);
}

c10::IValue StateCopier::Copy(const c10::IValue& value) {
  const void* identity = Identity(value);
  if (identity == nullptr) return value;
  if (storage_ == Storage::kShare && !IsModule(value)) return value;
  if (const auto known = copies_.find(identity); known != copies_.end()) {
    return known->second.second;
  }
  c10::IValue copy = CopyOnce(value);
  copies_[identity] = {value, copy};
  return copy;
}

c10::IValue StateCopier::CopyOnce(const c10::IValue& value) {
  if (value.isTensor()) return CopyTensor(value.toTensor());
  if (value.isCustomClass()) {
    // Only its own serializer can copy one.
    const c10::ClassTypePtr type = value.toObjectRef().type();
    return type->hasMethod("__getstate__") && !IsPackedWeights(*type)
               ? value.deepcopy()
               : value;
  }
  std::vector<c10::IValue> contents = Contents(value);
  for (c10::IValue& element : contents) element = Copy(element);
  return WithContents(value, std::move(contents));
}

at::Tensor StateCopier::CopyTensor(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  const at::NoGradGuard no_grad;
  at::Tensor copy;
  if (IsPlain(tensor)) {
    c10::Storage& memory = memory_[tensor.storage().unsafeGetStorageImpl()];
    if (!memory) {
      at::Tensor bytes = at::empty({0}, tensor.options().dtype(at::kByte));
      memory = bytes.set_(tensor.storage()).clone().storage();
    }
    copy = at::empty({0}, tensor.options());
    copy.set_(memory, tensor.storage_offset(), tensor.sizes(),
              tensor.strides());
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
      copy.unsafeGetTensorImpl()->set_wrapped_number(true);
    }
  } else {
    copy = tensor.clone();
  }
  return tensor.requires_grad() ? copy.requires_grad_() : copy;
}

}  // namespace graft
