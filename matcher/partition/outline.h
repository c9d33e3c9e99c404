// Makes a graph of each region, and one call of it in the rest.

#ifndef GRAFT_MATCHER_PARTITION_OUTLINE_H_
#define GRAFT_MATCHER_PARTITION_OUTLINE_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/graph.h"
#include "graft/matcher/partition/partition.h"

namespace graft {

// `graft.region(index, inputs...)` stands for a region. It has no schema, so
// passes assume that it may write or return whatever it can reach.
inline constexpr absl::string_view kRegionTarget = "graft.region";

// Which region `node` calls, if it is such a call.
std::optional<size_t> RegionIndex(const Node& node);

// Values keep their names and types in every graph, and nodes their layers.
struct Outline {
  Graph rest;
  // Each takes what it reads from outside, and returns what is read there. It
  // may write its inputs, or return views of them, if its calls did. It holds
  // the attributes that it reads, except those that are written: the rest holds
  // these, and passes them in.
  std::vector<Graph> regions = {};
};

struct OutlineOptions {
  // True for further attributes that the rest is to hold and pass in.
  std::function<bool(const Node& get_attr)> stays_outside = {};
};

// `partition` is what FindRegions() gave for `graph`, which is left as it is.
// The new graphs share its payloads.
absl::StatusOr<Outline> OutlineRegions(const Graph& graph,
                                       const Partition& partition,
                                       const OutlineOptions& options = {});

}  // namespace graft

#endif  // GRAFT_MATCHER_PARTITION_OUTLINE_H_
