#ifndef GRAFT_MODEL_TORCHSCRIPT_GRAPH_WRITER_H_
#define GRAFT_MODEL_TORCHSCRIPT_GRAPH_WRITER_H_

#include <string>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "graft/ir/graph.h"
#include "graft/model/torchscript/jit.h"
#include "graft/model/torchscript/type_table.h"

namespace graft {

// What each get_attr becomes: a read of the attribute at a dotted path, which
// is empty for the module itself, or a constant.
using AttributePlacements =
    absl::flat_hash_map<const Node*, std::variant<std::string, c10::IValue>>;

// `graph` as the body of a method of the class `self` that has `signature`. May
// throw.
absl::StatusOr<ScriptGraph> WriteMethod(const Graph& graph,
                                        const c10::FunctionSchema& signature,
                                        const c10::ClassTypePtr& self,
                                        const AttributePlacements& attributes,
                                        const TypeTable& types);

// True for a call that TorchScript knows and that has no schema.
bool IsScriptPrimitive(const Node& node);

// A graph of just such a call, which has no blocks, with an input for each of
// its arguments. May throw.
absl::StatusOr<ScriptGraph> WritePrimitive(const Node& node,
                                           const TypeTable& types);

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_GRAPH_WRITER_H_
