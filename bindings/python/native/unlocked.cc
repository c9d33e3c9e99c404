#include "graft/bindings/python/native/unlocked.h"

#include <c10/util/Exception.h>

#include <cstddef>
#include <exception>
#include <string>
#include <vector>

#include "graft/bindings/python/native/values.h"
#include "graft/model/exceptions.h"

namespace graft::python {
namespace {

// No std::exception, which the libraries would turn into a status, and might
// then answer by trying something else.
struct Abandoned {
  std::exception_ptr cause;
};

class WarningList : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    messages.push_back(warning.msg());
  }

  std::vector<std::string> messages;
};

py::object FromErrors(const char* name) {
  return py::module_::import("graft._errors").attr(name);
}

}  // namespace

void RaiseIfError(const absl::Status& status) {
  if (status.ok()) return;
  const py::object error = FromErrors("from_status")(
      absl::StatusCodeToString(status.code()), ToText(status.message()));
  py::set_error(py::type::handle_of(error), error);
  throw py::error_already_set();
}

void Unlocked(absl::FunctionRef<absl::Status()> work) {
  WarningList warnings;
  absl::Status status;
  try {
    const py::gil_scoped_release unlocked;
    const c10::WarningUtils::WarningHandlerGuard guard(&warnings);
    status = CatchExceptions(work);
  } catch (const Abandoned& abandoned) {
    std::rethrow_exception(abandoned.cause);
  }
  for (const std::string& message : warnings.messages) {
    FromErrors("warn")(ToText(message));
  }
  RaiseIfError(status);
}

void CallPython(absl::FunctionRef<void()> python) {
  const py::gil_scoped_acquire locked;
  try {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    python();
  } catch (const std::exception&) {
    // NOLINTNEXTLINE(hicpp-exception-baseclass,bugprone-std-exception-baseclass)
    throw Abandoned{std::current_exception()};
  }
}

Progress ToProgress(py::handle callback) {
  return [callback](absl::string_view stage, size_t done, size_t total) {
    CallPython([&] { callback(ToText(stage), done, total); });
  };
}

}  // namespace graft::python
