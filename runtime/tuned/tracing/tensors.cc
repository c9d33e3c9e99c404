#include "graft/runtime/tuned/tracing/tensors.h"

#include <ATen/core/jit_type.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace graft::tuned {
namespace {

enum class Tag : uint8_t {
  kOpaque,
  kNone,
  kBool,
  kInt,
  kDouble,
  kString,
  kDevice,
  kTensor,
  kList,
  kTuple,
};

void AppendTensors(absl::Span<const c10::IValue> values, Tensors& tensors) {
  for (const c10::IValue& value : values) {
    if (!value.isTensor()) {
      AppendTensors(ElementsOf(value), tensors);
    } else if (value.toTensor().defined()) {
      tensors.push_back(value.toTensor());
    }
  }
}

}  // namespace

absl::Span<const c10::IValue> ElementsOf(const c10::IValue& value) {
  if (value.isList()) return value.toListRef();
  if (value.isTuple()) return value.toTupleRef().elements().asArrayRef();
  return {};
}

c10::IValue MapTensors(
    const c10::IValue& value,
    absl::FunctionRef<at::Tensor(const at::Tensor&)> replace) {
  if (value.isTensor() && value.toTensor().defined()) {
    return replace(value.toTensor());
  }
  if (value.isList()) {
    c10::impl::GenericList list(value.toList().elementType());
    for (const c10::IValue& element : value.toListRef()) {
      list.push_back(MapTensors(element, replace));
    }
    return list;
  }
  if (value.isTuple()) {
    const c10::ivalue::Tuple& tuple = value.toTupleRef();
    std::vector<c10::IValue> elements;
    for (const c10::IValue& element : tuple.elements()) {
      elements.push_back(MapTensors(element, replace));
    }
    return c10::ivalue::Tuple::createNamed(std::move(elements), tuple.type());
  }
  return value;
}

Tensors TensorsIn(absl::Span<const c10::IValue> values) {
  Tensors tensors;
  AppendTensors(values, tensors);
  return tensors;
}

bool IsSupported(const c10::IValue& value) {
  if (value.isTensor()) {
    return IsPlain(value.toTensor()) &&
           !value.unsafeToTensorImpl()->is_wrapped_number();
  }
  return value.isNone() || value.isBool() || value.isInt() ||
         value.isDouble() || value.isString() ||
         (value.isDevice() && value.toDevice().is_cpu()) ||
         ((value.isList() || value.isTuple()) &&
          std::ranges::all_of(ElementsOf(value), IsSupported));
}

bool IsPlain(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_cpu() &&
         tensor.layout() == at::kStrided && tensor.has_storage() &&
         !tensor.is_quantized() && !tensor.is_nested() && !tensor.is_conj() &&
         !tensor.is_neg() && !tensor._is_zerotensor() &&
         !tensor.unsafeGetTensorImpl()->is_python_dispatch();
}

bool Signature::Append(const c10::IValue& value) {
  const auto append = [&](Tag tag, int64_t word = 0) {
    words.push_back(static_cast<int64_t>(tag));
    words.push_back(word);
    return tag != Tag::kOpaque;
  };
  const auto append_all = [&](Tag tag, c10::ArrayRef<c10::IValue> elements) {
    bool supported = append(tag, static_cast<int64_t>(elements.size()));
    for (const c10::IValue& element : elements) supported &= Append(element);
    return supported;
  };
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!IsSupported(value)) return append(Tag::kOpaque);
    append(Tag::kTensor, tensor.dim());
    words.push_back(static_cast<int64_t>(tensor.scalar_type()));
    words.insert(words.end(), tensor.sizes().begin(), tensor.sizes().end());
    words.insert(words.end(), tensor.strides().begin(), tensor.strides().end());
    tensors.push_back(tensor);
    return true;
  }
  if (value.isNone()) return append(Tag::kNone);
  if (value.isBool()) return append(Tag::kBool, value.toBool() ? 1 : 0);
  if (value.isInt()) return append(Tag::kInt, value.toInt());
  if (value.isDouble()) {
    return append(Tag::kDouble, std::bit_cast<int64_t>(value.toDouble()));
  }
  if (value.isDevice() && value.toDevice().is_cpu()) {
    return append(Tag::kDevice, value.toDevice().index());
  }
  if (value.isString()) {
    const std::string& text = value.toStringRef();
    append(Tag::kString, static_cast<int64_t>(text.size()));
    words.insert(words.end(), text.begin(), text.end());
    return true;
  }
  if (value.isList()) return append_all(Tag::kList, value.toListRef());
  if (value.isTuple()) {
    return append_all(Tag::kTuple, value.toTupleRef().elements().asArrayRef());
  }
  return append(Tag::kOpaque);
}

}  // namespace graft::tuned
