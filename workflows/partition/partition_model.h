// Hands the parts of a model that a back end supports to that back end.
//
//   ABSL_ASSIGN_OR_RETURN(
//       PartitionedModel parts,
//       PartitionModel(model, {.supports =
//       SupportOperators({"aten.linear"})}));
//   ABSL_ASSIGN_OR_RETURN(Model served, ServeRegions(parts, CompileForDevice));
//   ABSL_ASSIGN_OR_RETURN(Interpreter interpreter,
//   Interpreter::Create(served));

#ifndef GRAFT_WORKFLOWS_PARTITION_PARTITION_MODEL_H_
#define GRAFT_WORKFLOWS_PARTITION_PARTITION_MODEL_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/model/regions/regions.h"  // IWYU pragma: export
#include "graft/quant_patterns/pattern_table.h"

namespace graft {

// What a back end runs. One of the two at least must be set.
struct BackendSupport {
  Support supports = {};
  // Its chains are supported too, and are never split. So are quantize and
  // dequantize, if it has a role with a weight.
  const PatternTable* table = nullptr;
};

// Cuts a copy of `model`, which nothing here changes. A quantized layer stays
// with the calls that dequantize its inputs and quantize its result.
absl::StatusOr<PartitionedModel> PartitionModel(const Model& model,
                                                const BackendSupport& backend);

// Serves `region`, which must outlive the result, on the reference interpreter.
absl::StatusOr<RegionFunction> InterpretRegion(const Region& region);

// Runs a copy of the model on `inputs`, and gives each region what it was
// called with as its sample inputs. A saved region then states how they lie in
// memory.
absl::Status AddSampleInputs(const Values& inputs,
                             PartitionedModel& partitioned);

// Saves each region as "region_N.pt2" in `folder`, which is made if need be,
// and the graph of the rest as "rest.txt". Nothing there changes unless all of
// them can be saved. The further regions of an earlier partition are removed.
// Returns the regions' paths.
absl::StatusOr<std::vector<std::string>> SaveRegions(
    const PartitionedModel& partitioned, const std::string& folder);

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_PARTITION_PARTITION_MODEL_H_
