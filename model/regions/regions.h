// A model cut into regions, each a model of its own, and the rest.

#ifndef GRAFT_MODEL_REGIONS_REGIONS_H_
#define GRAFT_MODEL_REGIONS_REGIONS_H_

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graft/matcher/partition/partition.h"  // IWYU pragma: export
#include "graft/model/model.h"

namespace graft {

// "region_0".
std::string RegionName(size_t index);

struct Region {
  std::string name;
  // Holds the weights that it reads, and has no state. It saves as a .pt2.
  Model model;
  std::vector<std::string> nodes = {};  // The labels of its calls, in order.
};

struct PartitionedModel {
  struct HostCall {
    std::string node;  // Its label.
    std::string op;
    std::string reason;
  };

  // Has the original's inputs, outputs and state, and a call of `graft.region`
  // for each region. It runs only through ServeRegions(), and cannot be saved.
  Model rest;
  std::vector<Region> regions = {};  // In the order in which they run.
  std::vector<HostCall> left_out = {};
};

// Cuts the main method of `model` as `partition` says, which is what
// FindRegions() gave for its graph. The result shares the tensors of `model`,
// state included.
absl::StatusOr<PartitionedModel> CutModel(const Model& model,
                                          const Partition& partition);

// One call of a region. It must do what the region's model does, and that
// includes any write to an input, and any result that is a view of one. It may
// throw, and is called from as many threads as the served model is.
using RegionFunction = std::function<absl::StatusOr<Values>(Values inputs)>;

// The rest, with each region served by what `compile` makes of it. An
// Interpreter or an Engine runs the result, which shares the state of
// `partitioned.rest`. A call fails, naming the region, if a function gives
// results of another number, dtype or shape than the graph states.
absl::StatusOr<Model> ServeRegions(
    const PartitionedModel& partitioned,
    absl::FunctionRef<absl::StatusOr<RegionFunction>(const Region&)> compile);

}  // namespace graft

#endif  // GRAFT_MODEL_REGIONS_REGIONS_H_
