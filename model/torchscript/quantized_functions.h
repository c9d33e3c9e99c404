// LibTorch has no `quantized_decomposed` operators. In a TorchScript file each
// is a call of a function of plain ATen, which the file carries, and which
// graft knows again by its name.

#ifndef GRAFT_MODEL_TORCHSCRIPT_QUANTIZED_FUNCTIONS_H_
#define GRAFT_MODEL_TORCHSCRIPT_QUANTIZED_FUNCTIONS_H_

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "graft/model/torchscript/jit.h"

namespace graft {

// The function for "quantized_decomposed.quantize_per_tensor.default" and the
// like, which lives for ever. Null for any other target.
jit::Function* FindQuantizedFunction(absl::string_view target);

// The target that `node` stands for, if it calls such a function.
std::optional<std::string> QuantizedTargetOf(const jit::Node& node);

// Inserts a call of `function`, and returns it.
jit::Node* InsertCall(jit::Graph& graph, jit::Function& function,
                      c10::ArrayRef<jit::Value*> arguments);

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_QUANTIZED_FUNCTIONS_H_
