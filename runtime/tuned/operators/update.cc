// Writes to some rows of a tensor, such as a cache of keys, and to all of one
// that the program is given.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "graft/ir/status.h"
#include "graft/runtime/tuned/lowering/journal.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/operators/gather.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

// target[:, ..., index] = source.
struct RowWrite {
  at::Tensor target;
  at::Tensor index;
  at::Tensor source;
  int64_t axis = 0;
  Dims sizes = {};  // Of what is written.
};

bool WritesRows(const Call& call) {
  return call.name() == "index_copy" || call.name() == "index_put";
}

absl::StatusOr<RowWrite> ReadRowWrite(const Call& call) {
  const bool puts = call.name() == "index_put";
  const c10::IValue source = call.arg(puts ? "values" : "source");
  const Tensors indices = TensorsIn({call.arg(puts ? "indices" : "index")});
  if (!source.isTensor() || indices.size() != 1 || indices.front().dim() != 1 ||
      !HoldsIndices(indices.front()) ||
      call.Flag(call.node().arg("accumulate"))) {
    return Decline("it does not write whole slices along one axis");
  }
  RowWrite write{call.arg("self").toTensor(), indices.front(),
                 source.toTensor()};
  if (puts) {
    const c10::IValue list = call.arg("indices");
    while (!list.toListRef()[write.axis].isTensor()) ++write.axis;
  } else {
    ABSL_ASSIGN_OR_RETURN(write.axis, call.Axis("dim", write.target.dim()));
  }
  write.sizes = GeometryOf(write.target).sizes;
  if (write.axis >= write.target.dim())
    return Decline("it has too many indices");
  write.sizes[write.axis] = write.index.numel();
  if (write.index.numel() == 0 ||
      write.source.scalar_type() != write.target.scalar_type() ||
      (puts ? BroadcastSizes(write.sizes, write.source.sizes()) != write.sizes
            : !write.source.sizes().equals(write.sizes))) {
    return Decline("its source does not suit the slices");
  }
  return write;
}

}  // namespace

std::optional<Forecast> ForecastUpdate(const Call& call) {
  if (!WritesRows(call)) return std::nullopt;
  const absl::StatusOr<RowWrite> write = ReadRowWrite(call);
  return write.ok() ? Forecast{{GeometryOf(write->target).sizes}} : Forecast();
}

Recognized RecognizeUpdate(const Call& call, const at::Tensor& /*result*/) {
  if (!WritesRows(call)) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const RowWrite write, ReadRowWrite(call));
  Operand source = call.storages().OperandOf(write.source);
  source.geometry = source.geometry.BroadcastTo(write.sizes);
  Operand index = call.storages().OperandOf(write.index);
  index.geometry = index.geometry.BroadcastTo(write.sizes, write.axis + 1);
  return Operation{
      .what = Update{.axis = write.axis, .wraps = call.name() == "index_put"},
      .inputs = {call.storages().OperandOf(write.target), std::move(source),
                 std::move(index)}};
}

absl::Status AddSteps(const Update& update, Lowering& lowering) {
  ProgramBuilder& builder = lowering.builder();
  const std::vector<Operand>& operands = lowering.operation().inputs;
  const bool writes_input =
      builder.dataflow().WritesInput(lowering.operation());
  Place target;
  if (writes_input) {
    target = builder.Vacate();
  } else {
    const Place before = builder.Find(operands[0]);
    target = builder.Allocate(lowering.output(), lowering.result().order(),
                              before.dtype);
    builder.EmitCopy(lowering.Describe("update", "copy"), before, target);
  }
  std::vector<Place> inputs = {
      builder.As(target.dtype, builder.Find(operands[1]))};
  std::vector<Geometry> geometries = {inputs.front().geometry, target.geometry};
  std::vector<GatherKernel::Index> indices;
  if (const std::optional<int64_t> axis = update.axis) {
    inputs.push_back(builder.Find(operands[2]));
    indices.push_back({target.geometry.sizes[*axis],
                       target.geometry.strides[*axis],
                       update.wraps ? GatherKernel::Negative::kFromTheEnd
                                    : GatherKernel::Negative::kError,
                       inputs.back().dtype == at::kInt});
    geometries[1].sizes = geometries[0].sizes;
    geometries[1].strides[*axis] = 0;
    geometries.push_back(inputs.back().geometry);
  }
  builder.Emit(lowering.Describe("update", update.axis ? "rows" : "whole"),
               inputs, {target},
               [kernel = GatherKernel(std::move(geometries), std::move(indices),
                                      c10::elementSize(target.dtype)),
                writes_input, last = inputs.size()](void* const* data) {
                 const auto save = [&](void* start, size_t bytes) {
                   if (writes_input)
                     static_cast<Journal*>(data[last + 1])->Save(start, bytes);
                 };
                 return kernel.Scatter(data[0], data + 1, data[last], save)
                            ? absl::OkStatus()
                            : IndexOutOfRange();
               });
  return absl::OkStatus();
}

}  // namespace graft::tuned
