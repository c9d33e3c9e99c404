#ifndef GRAFT_MODEL_LIBTORCH_OPERATOR_H_
#define GRAFT_MODEL_LIBTORCH_OPERATOR_H_

#include <functional>
#include <optional>
#include <vector>

#include "absl/strings/string_view.h"
#include "graft/ir/traits.h"

namespace c10 {
struct FunctionSchema;
struct IValue;
}  // namespace c10

namespace graft {

// An operator of the dispatcher, or one of TorchScript's own.
struct LibTorchOperator {
  const c10::FunctionSchema* schema = nullptr;
  // Replaces the arguments on the stack by the results, and throws on failure.
  // Empty if only a TorchScript node can say what the operator does.
  std::function<void(std::vector<c10::IValue>&)> run = {};
  Traits tags = {};  // What PyTorch's tags say of it.
};

// `target` is as a node has it: "aten.add.Tensor".
std::optional<LibTorchOperator> FindLibTorchOperator(absl::string_view target);

}  // namespace graft

#endif  // GRAFT_MODEL_LIBTORCH_OPERATOR_H_
