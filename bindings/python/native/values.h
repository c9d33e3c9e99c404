// Between Python's values and LibTorch's. Tensors are shared, never copied.
// Every function here needs the GIL.

#ifndef GRAFT_BINDINGS_PYTHON_NATIVE_VALUES_H_
#define GRAFT_BINDINGS_PYTHON_NATIVE_VALUES_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <pybind11/pybind11.h>

#include <type_traits>

#include "absl/strings/string_view.h"
#include "graft/model/model.h"

// Its vector of methods claims that it can be copied.
template <>
struct pybind11::detail::is_copy_constructible<graft::Model> : std::false_type {
};

namespace graft::python {

namespace py = pybind11;

// These raise a TypeError for what no model takes.
const at::Tensor& ToTensor(py::handle object);
c10::IValue ToValue(py::handle object);
Values ToValues(py::handle iterable);
c10::impl::GenericDict ToKeywords(const py::dict& keywords);

py::object ToPython(const c10::IValue& value);
py::list ToPython(const Values& values);

// A name from a file need not be valid UTF-8.
py::str ToText(absl::string_view text);

}  // namespace graft::python

#endif  // GRAFT_BINDINGS_PYTHON_NATIVE_VALUES_H_
