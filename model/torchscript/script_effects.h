// What the nodes of LibTorch's graphs do besides computing their results.

#ifndef GRAFT_MODEL_TORCHSCRIPT_SCRIPT_EFFECTS_H_
#define GRAFT_MODEL_TORCHSCRIPT_SCRIPT_EFFECTS_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "graft/model/torchscript/jit.h"

namespace graft {

// The body of a fork or an awaitable; null for any other node.
jit::Graph* SubgraphOf(const jit::Node& node);

// Visits nodes in order, those of nested blocks and subgraphs too.
void ForEachNode(jit::Block& block, absl::FunctionRef<void(jit::Node&)> visit);

// The schema of `node`, if that tells its results and all its effects.
const c10::FunctionSchema* FullSchema(const jit::Node& node);

// True for a node without a full schema that is known to write nothing: control
// flow, printing, and what builds containers or takes them apart.
bool IsHarmlessPrimitive(const jit::Node& node);

// The inputs that a node with a full schema may write, whether its schema says
// so or not.
std::vector<jit::Value*> WrittenInputs(jit::Node& node);

// Attributes, by class and name.
using ClassSlots =
    absl::flat_hash_set<std::pair<const c10::Type*, std::string>>;

// Adds those that `graph` itself assigns.
void AddAssignedSlots(jit::Graph& graph, ClassSlots& slots);
// Those that a callable method of `root`, or of a module below it, assigns.
ClassSlots SlotsAssignedByAnyMethod(const ScriptObject& root);

// Erases the nodes that have neither a reader nor an effect.
void EraseUnusedNodes(jit::Block& block);

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_SCRIPT_EFFECTS_H_
