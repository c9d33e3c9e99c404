// Cuts a graph into regions for a back end that runs only some operators.
//
//   ABSL_ASSIGN_OR_RETURN(
//       Partition partition,
//       FindRegions(graph, {.supports = SupportOperators({"aten.conv2d"})}));
//   ABSL_ASSIGN_OR_RETURN(Outline outline, OutlineRegions(graph, partition));

#ifndef GRAFT_MATCHER_PARTITION_PARTITION_H_
#define GRAFT_MATCHER_PARTITION_PARTITION_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"

namespace graft {

// True for a call that the back end can run.
using Support = std::function<bool(const Node& call)>;

// Supports the calls of `operators`. "aten.add" stands for every overload, in
// place or not; "aten.add_" for those in place; "aten.add.Tensor" for that one.
Support SupportOperators(absl::Span<const std::string> operators);

struct PartitionOptions {
  // A call with nested blocks also needs support for each call in them.
  Support supports;
  // Nodes that go into one region together or stay out together. Groups that
  // share a node count as one. A node in a nested block counts as the call that
  // encloses it, and attributes are ignored.
  std::vector<std::vector<const Node*>> groups = {};
};

// A call that is in no region.
struct LeftOut {
  enum class Cause : uint8_t {
    kUnsupported,
    kHoldsUnsupported,  // `culprit` is in its blocks.
    kGrouped,           // With `culprit`, which is unsupported or an input.
    kInterrupted,       // `culprit` has to run in the middle of its group.
    kNested,            // In a block of `culprit`, which is left out.
  };

  // "it is grouped with relu (aten.relu_.default), which is not supported".
  std::string Reason() const;

  const Node* node = nullptr;
  Cause cause = Cause::kUnsupported;
  const Node* culprit = nullptr;
};

// An order to run the calls of a graph's body in: stages[0].host, then
// stages[0].region, then stages[1].host, and so on.
struct Partition {
  struct Stage {
    // Each in program order.
    std::vector<const Node*> host = {};
    std::vector<const Node*> region = {};  // Empty in the last stage alone.
  };

  size_t num_regions() const { return stages.size() - 1; }

  std::vector<Stage> stages = {Stage()};
  std::vector<LeftOut> left_out = {};  // In program order.
};

// Puts the supported calls in as few regions as can each run as one call. The
// new order moves no read past a write of the same memory, and keeps the order
// of random draws and of side effects. Takes linear time. The result points
// into `graph`, and is void after an edit. Fails if `supports` is empty, or if
// a group has a node that is not the graph's.
absl::StatusOr<Partition> FindRegions(const Graph& graph,
                                      const PartitionOptions& options);

}  // namespace graft

#endif  // GRAFT_MATCHER_PARTITION_PARTITION_H_
