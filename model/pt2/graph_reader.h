#ifndef GRAFT_MODEL_PT2_GRAPH_READER_H_
#define GRAFT_MODEL_PT2_GRAPH_READER_H_

#include "absl/status/statusor.h"
#include "graft/ir/graph.h"
#include "graft/model/io/json.h"
#include "graft/model/pt2/payloads.h"
#include "graft/model/pt2/remainder.h"

namespace graft::pt2 {

// Builds the graph of the archive's `graph_module`, and notes in `remainder`
// what it has no place for. `annotations` is graft's own object for the whole
// program. State becomes get_attr nodes, and a functional export's mutations
// become calls of aten.copy_ at the end. May throw.
absl::StatusOr<Graph> ReadGraph(const Json& graph_module,
                                const Json& annotations, const Tensors& tensors,
                                Remainder& remainder);

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_GRAPH_READER_H_
