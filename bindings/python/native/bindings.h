// The parts of the module `graft._native`. _native.pyi states what each adds.

#ifndef GRAFT_BINDINGS_PYTHON_NATIVE_BINDINGS_H_
#define GRAFT_BINDINGS_PYTHON_NATIVE_BINDINGS_H_

#include <pybind11/pybind11.h>

namespace graft::python {

void BindModels(pybind11::module_& native);
void BindEngines(pybind11::module_& native);
void BindTracedGraphs(pybind11::module_& native);
void BindLayers(pybind11::module_& native);
void BindModelJobs(pybind11::module_& native);
void BindQuantization(pybind11::module_& native);
void BindRules(pybind11::module_& native);
void BindPieces(pybind11::module_& native);

}  // namespace graft::python

#endif  // GRAFT_BINDINGS_PYTHON_NATIVE_BINDINGS_H_
