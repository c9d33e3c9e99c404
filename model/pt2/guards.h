// Reads and writes what an archive assumes of its inputs. These may throw.

#ifndef GRAFT_MODEL_PT2_GUARDS_H_
#define GRAFT_MODEL_PT2_GUARDS_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"
#include "graft/model/io/json.h"
#include "graft/model/pt2/input_constraints.h"
#include "graft/model/pt2/tree_spec.h"

namespace graft::pt2 {

// From an input's TensorMeta.
ExportedInput ReadExportedInput(const Json& meta);

// Makes each size of `type` that graft could not read the one that was
// exported.
absl::Status FixUnreadableSizes(const ExportedInput& exported, Type& type);

// Adds the ranges and guards of `program`. `arguments` is Remainder's.
void ReadGuards(const Json& program, const TreeSpec& arguments,
                const Graph& graph, InputConstraints& constraints);

// The guards' code, for a program whose arguments are just the inputs of
// `graph`, under `names`. Fails if a guard cannot be carried over.
absl::StatusOr<Json> GuardsOnFlatInputs(const InputConstraints& constraints,
                                        const Graph& graph,
                                        absl::Span<const std::string> names);

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_GUARDS_H_
