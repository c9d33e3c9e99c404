// LibTorch's graphs and modules under short names. Costly to include.

#ifndef GRAFT_MODEL_TORCHSCRIPT_JIT_H_
#define GRAFT_MODEL_TORCHSCRIPT_JIT_H_

#include <torch/csrc/jit/api/module.h>  // IWYU pragma: export
#include <torch/csrc/jit/ir/ir.h>       // IWYU pragma: export

#include <memory>

namespace graft {

namespace jit = ::torch::jit;

using ScriptGraph = std::shared_ptr<jit::Graph>;
using ScriptObject = c10::intrusive_ptr<c10::ivalue::Object>;

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_JIT_H_
