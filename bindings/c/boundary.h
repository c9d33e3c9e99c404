// What every function of the C API does with its arguments and its failures.

#ifndef GRAFT_BINDINGS_C_BOUNDARY_H_
#define GRAFT_BINDINGS_C_BOUNDARY_H_

#include <cstddef>
#include <initializer_list>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/bindings/c/graft.h"
#include "graft/ir/status.h"
#include "graft/workflows/progress.h"

namespace graft::c {

// A pointer that must not be null.
struct Required {
  const void* pointer;
  const char* name;
};

// Checks `arguments` and calls `body`. Nothing that it throws gets out.
GraftStatus* Call(std::initializer_list<Required> arguments,
                  absl::FunctionRef<absl::Status()> body) noexcept;

// The same for a `make` that returns a new handle, in a StatusOr of a
// unique_ptr.
template <typename Handle, typename Make>
GraftStatus* Create(std::initializer_list<Required> arguments, Handle** result,
                    Make make) noexcept {
  if (result != nullptr) *result = nullptr;
  return Call(arguments, [&]() -> absl::Status {
    if (result == nullptr) {
      return absl::InvalidArgumentError("the pointer for the result is null");
    }
    ABSL_ASSIGN_OR_RETURN(auto made, make());
    *result = made.release();
    return absl::OkStatus();
  });
}

// What Call() turns into GRAFT_CHECK_FAILED.
absl::Status CheckFailed(absl::string_view message);

// Ends the job, and its Call(), when `progress` returns false.
Progress CancellingProgress(GraftProgress progress, void* context);

// A caller with a later header may pass a larger struct, if what this release
// does not know of it is zero.
absl::Status CheckOptionsSize(const void* options, size_t given, size_t known);

template <typename Options>
absl::StatusOr<Options> ReadOptions(const Options* options) {
  if (options == nullptr) return Options{};
  ABSL_RETURN_IF_ERROR(
      CheckOptionsSize(options, options->size, sizeof(Options)));
  return *options;
}

inline const char* OrEmpty(const char* text) {
  return text == nullptr ? "" : text;
}

}  // namespace graft::c

#endif  // GRAFT_BINDINGS_C_BOUNDARY_H_
