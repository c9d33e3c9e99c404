#ifndef GRAFT_RUNTIME_TUNED_TRACING_WRITTEN_STATE_H_
#define GRAFT_RUNTIME_TUNED_TRACING_WRITTEN_STATE_H_

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "graft/ir/effects.h"
#include "graft/ir/graph.h"

namespace graft::tuned {

// The Payload::storage() of `attribute` and of every tensor in it: an element
// of a list may be a view of another attribute.
std::vector<const void*> StoragesOf(const Node& attribute);

// Adds the StoragesOf() each attribute that a call of `graph` may write. Unlike
// `effects`, which describes it, this reads the model's flags: a scripted
// BatchNorm in eval mode leaves its statistics alone.
void AddWrittenStorages(const Graph& graph, const Effects& effects,
                        absl::flat_hash_set<const void*>& storages);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TRACING_WRITTEN_STATE_H_
