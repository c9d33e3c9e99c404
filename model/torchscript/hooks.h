// To call a module is to run its forward pre-hooks, `forward` and its forward
// hooks. In the graph of `forward`, the root's hooks are two opaque calls,
// which the engines run and the writer leaves out again:
//
//   %x1, %x2 = prim.ForwardPreHooks(%self, %input1, %input2)
//   ...
//   %output = prim.ForwardHooks(%self, %y, %x1, %x2)
//
// TorchScript compiles the hooks of submodules into their callers.

#ifndef GRAFT_MODEL_TORCHSCRIPT_HOOKS_H_
#define GRAFT_MODEL_TORCHSCRIPT_HOOKS_H_

#include <vector>

#include "absl/strings/string_view.h"
#include "graft/ir/graph.h"

namespace graft {

inline constexpr absl::string_view kForwardPreHooks = "prim.ForwardPreHooks";
inline constexpr absl::string_view kForwardHooks = "prim.ForwardHooks";

inline bool IsCallOfHooks(const Node& node) {
  return node.target() == kForwardPreHooks || node.target() == kForwardHooks;
}

// Null if `graph` has none.
inline const Node* FindPreHooks(const Graph& graph) {
  const absl::Span<Node* const> calls = graph.NodesWithTarget(kForwardPreHooks);
  return calls.empty() ? nullptr : calls.front();
}

// The inputs of `graph` as its method receives them, after any pre-hooks.
inline std::vector<Value*> HookedInputs(const Graph& graph) {
  const Node* hooks = FindPreHooks(graph);
  if (hooks == nullptr) return graph.inputs();
  return {hooks->results().begin(), hooks->results().end()};
}

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_HOOKS_H_
