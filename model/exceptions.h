#ifndef GRAFT_MODEL_EXCEPTIONS_H_
#define GRAFT_MODEL_EXCEPTIONS_H_

#include <exception>
#include <type_traits>

#include "absl/status/status.h"

namespace graft {

// The cause of `error` on one line, without LibTorch's backtrace.
absl::Status StatusFromException(const std::exception& error);

// Calls `function`, which returns a Status or a StatusOr, and turns what it
// throws into a status. LibTorch's exceptions stop here.
template <typename Function>
std::invoke_result_t<Function&> CatchExceptions(Function function) {
  try {
    return function();
  } catch (const std::exception& error) {
    return StatusFromException(error);
  }
}

}  // namespace graft

#endif  // GRAFT_MODEL_EXCEPTIONS_H_
