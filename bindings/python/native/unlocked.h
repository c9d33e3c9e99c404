// Runs graft without the GIL, and brings its errors, warnings and progress back
// to Python.

#ifndef GRAFT_BINDINGS_PYTHON_NATIVE_UNLOCKED_H_
#define GRAFT_BINDINGS_PYTHON_NATIVE_UNLOCKED_H_

#include <pybind11/pybind11.h>

#include <optional>
#include <type_traits>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/workflows/progress.h"

namespace graft::python {

namespace py = pybind11;

// Raises the graft.Error that suits `status`, unless that is OK.
void RaiseIfError(const absl::Status& status);

// Calls `work` with the GIL released, and raises what it fails with. LibTorch's
// warnings become Python's.
void Unlocked(absl::FunctionRef<absl::Status()> work);

// The same for work that returns a StatusOr.
template <typename Work>
auto UnlockedValue(Work work) {
  std::optional<typename std::invoke_result_t<Work&>::value_type> result;
  Unlocked([&] {
    auto made = work();
    if (!made.ok()) return made.status();
    result.emplace(*std::move(made));
    return absl::OkStatus();
  });
  return *std::move(result);
}

// From inside Unlocked(): takes the GIL, lets Python handle signals, and calls
// `python`. An exception from either abandons the work, and Unlocked() raises
// it as it is. That is how Ctrl-C stops a job.
void CallPython(absl::FunctionRef<void()> python);

// Calls `callback`, which must outlive the result, through CallPython().
Progress ToProgress(py::handle callback);

}  // namespace graft::python

#endif  // GRAFT_BINDINGS_PYTHON_NATIVE_UNLOCKED_H_
