#ifndef GRAFT_IR_PROTO_H_
#define GRAFT_IR_PROTO_H_

#include "absl/status/statusor.h"
#include "graft/ir/graph.h"
#include "graft/ir/graph.pb.h"  // IWYU pragma: export

namespace graft {

// Everything of `graph` but its payloads.
GraphProto GraphToProto(const Graph& graph);

// The reverse. The result has passed Verify().
absl::StatusOr<Graph> GraphFromProto(
    const GraphProto& proto, const SchemaRegistry& schemas = CoreSchemas());

}  // namespace graft

#endif  // GRAFT_IR_PROTO_H_
