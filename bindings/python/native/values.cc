#include "graft/bindings/python/native/values.h"

#include <ATen/core/jit_type.h>
#include <torch/csrc/autograd/python_variable.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graft/ir/graph.h"

namespace graft::python {
namespace {

std::string TypeName(py::handle object) {
  return py::str(py::type::handle_of(object).attr("__name__"));
}

// TorchScript's operators ask what a container holds.
c10::TypePtr ElementType(const Values& items) {
  if (items.empty()) return c10::TensorType::get();
  c10::TypePtr type = c10::unshapedType(items.front().type());
  const bool alike = std::ranges::all_of(items, [&](const c10::IValue& item) {
    return *c10::unshapedType(item.type()) == *type;
  });
  return alike ? type : c10::AnyType::get();
}

c10::IValue Convert(py::handle object, int depth);

Values ConvertItems(py::handle iterable, int depth) {
  Values items;
  for (const py::handle item : iterable) items.push_back(Convert(item, depth));
  return items;
}

c10::impl::GenericDict ConvertMapping(py::handle mapping, int depth) {
  const Values keys = ConvertItems(mapping.attr("keys")(), depth);
  const Values items = ConvertItems(mapping.attr("values")(), depth);
  c10::impl::GenericDict dict(
      keys.empty() ? c10::StringType::get() : ElementType(keys),
      ElementType(items));
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!keys[i].isString() && !keys[i].isInt()) {
      throw py::type_error("a dict's keys must be strings or integers");
    }
    dict.insert(keys[i], items.at(i));
  }
  return dict;
}

c10::IValue ConvertObject(py::handle object, int depth) {
  if (py::hasattr(object, "keys") && py::hasattr(object, "values")) {
    return ConvertMapping(object, depth);
  }
  if (py::hasattr(object, "__array_interface__")) {
    const py::object tensor =
        py::module_::import("torch").attr("as_tensor")(object);
    return ToTensor(tensor);
  }
  if (!py::hasattr(object, "__dataclass_fields__")) {
    throw py::type_error(absl::StrCat("a model takes no ", TypeName(object),
                                      "; pass tensors, numbers, strings, and "
                                      "tuples, lists or dicts of them"));
  }
  const py::dict fields;
  for (const py::handle name : object.attr("__dataclass_fields__")) {
    fields[name] = object.attr(name);
  }
  return ConvertMapping(fields, depth);
}

c10::IValue Convert(py::handle object, int depth) {
  if (THPVariable_Check(object.ptr())) {
    // Kernels read memory, and these two flags change what that means.
    return ToTensor(object).resolve_conj().resolve_neg();
  }
  if (object.is_none()) return {};
  if (py::isinstance<py::bool_>(object)) return object.cast<bool>();
  if (py::isinstance<py::int_>(object)) {
    const int64_t number = PyLong_AsLongLong(object.ptr());
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    return number;
  }
  if (py::isinstance<py::float_>(object)) return object.cast<double>();
  if (py::isinstance<py::str>(object)) return object.cast<std::string>();
  if (++depth > kMaxNesting) {
    throw py::value_error(
        absl::StrCat("the inputs nest deeper than the limit of ", kMaxNesting));
  }
  if (py::isinstance<py::tuple>(object)) {
    return c10::ivalue::Tuple::create(ConvertItems(object, depth));
  }
  if (!py::isinstance<py::list>(object)) return ConvertObject(object, depth);
  Values items = ConvertItems(object, depth);
  c10::impl::GenericList list(ElementType(items));
  for (c10::IValue& item : items) list.push_back(std::move(item));
  return list;
}

py::object TupleToPython(const c10::ivalue::Tuple& tuple) {
  py::tuple items(ToPython(tuple.elements().vec()));
  const auto names = tuple.type()->names();
  if (!names) return items;
  py::list fields;
  for (const std::string_view name : *names) fields.append(ToText(name));
  return py::module_::import("graft._calls")
      .attr("named_tuple")(tuple.type()->name()->name(),
                           py::tuple(fields))(*items);
}

}  // namespace

const at::Tensor& ToTensor(py::handle object) {
  if (!THPVariable_Check(object.ptr())) {
    throw py::type_error("expected a tensor, not a " + TypeName(object));
  }
  const at::Tensor& tensor = THPVariable_Unpack(object.ptr());
  if (tensor.key_set().has(c10::DispatchKey::Python)) {
    throw py::type_error("graft takes plain tensors, not a " +
                         TypeName(object));
  }
  if (!tensor.is_cpu()) {
    throw py::type_error(
        absl::StrCat("graft runs on the CPU, and a tensor is on ",
                     tensor.device().str(), "; move it with .cpu()"));
  }
  return tensor;
}

c10::IValue ToValue(py::handle object) { return Convert(object, 0); }

Values ToValues(py::handle iterable) { return ConvertItems(iterable, 0); }

c10::impl::GenericDict ToKeywords(const py::dict& keywords) {
  return ConvertMapping(keywords, 0);
}

py::object ToPython(const c10::IValue& value) {
  if (value.isTensor()) {
    PyObject* tensor = THPVariable_Wrap(value.toTensor());
    if (tensor == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(tensor);
  }
  if (value.isNone()) return py::none();
  if (value.isBool()) return py::bool_(value.toBool());
  if (value.isInt()) return py::int_(value.toInt());
  if (value.isDouble()) return py::float_(value.toDouble());
  if (value.isComplexDouble()) {
    const c10::complex<double> number = value.toComplexDouble();
    return py::reinterpret_steal<py::object>(
        PyComplex_FromDoubles(number.real(), number.imag()));
  }
  if (value.isString()) return ToText(value.toStringRef());
  if (value.isDevice()) {
    return py::module_::import("torch").attr("device")(value.toDevice().str());
  }
  if (value.isTuple()) return TupleToPython(value.toTupleRef());
  if (value.isList()) return ToPython(value.toListRef().vec());
  if (!value.isGenericDict()) {
    throw py::type_error(absl::StrCat(
        "the model returns a value of kind ", value.tagKind(),
        ", which graft cannot hand to Python; run to_torch() of it instead"));
  }
  py::dict dict;
  for (const auto& entry : value.toGenericDict()) {
    dict[ToPython(entry.key())] = ToPython(entry.value());
  }
  return dict;
}

py::list ToPython(const Values& values) {
  py::list list;
  for (const c10::IValue& value : values) list.append(ToPython(value));
  return list;
}

py::str ToText(absl::string_view text) {
  return py::bytes(text).attr("decode")("utf-8", "replace");
}

}  // namespace graft::python
