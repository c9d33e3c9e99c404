// The calls that a partition must not part. Needs no LibTorch.

#ifndef GRAFT_WORKFLOWS_PARTITION_GROUPS_H_
#define GRAFT_WORKFLOWS_PARTITION_GROUPS_H_

#include "absl/status/status.h"
#include "graft/ir/graph.h"
#include "graft/matcher/partition/partition.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft {

// Gives each reader of a dequantized tensor a dequantize of its own, so that
// two layers that read it need not share a region.
absl::Status UnshareDequantizes(Graph& graph);

// The options for a back end that runs what `supports` accepts, and the chains
// of `table`. Either may be null. The groups are those chains, each quantized
// layer with its dequantizes and its quantize, and the calls that pass one
// another something that a .pt2 cannot take as an input.
PartitionOptions OptionsForBackend(const Graph& graph, Support supports,
                                   const PatternTable* table);

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_PARTITION_GROUPS_H_
