// Embeddings, index_select, gather, and indexing by tensors.

#include "graft/runtime/tuned/operators/gather.h"

#include <ATen/ScalarOps.h>

#include <cstring>
#include <memory>
#include <utility>

#include "graft/ir/status.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

using Negative = GatherKernel::Negative;

// A call as `source[..., first, second, ...]`.
struct Indexing {
  Dims ResultSizes() const {
    Dims sizes;
    for (const int64_t axis : source_axes) {
      if (axis != Gather::kPicked) sizes.push_back(source.size(axis));
    }
    sizes.insert(sizes.begin() + position, picked.begin(), picked.end());
    return sizes;
  }

  at::Tensor source;
  std::vector<std::pair<int64_t, at::Tensor>> indices;  // With their axes.
  Negative negative = Negative::kError;
  Dims picked = {};      // The sizes to which the indices broadcast.
  int64_t position = 0;  // Of those, among the result's.
  Dims source_axes = {};
};

bool Indexes(const Call& call) {
  return call.name() == "embedding" || call.name() == "index_select" ||
         call.name() == "index";
}

absl::StatusOr<Indexing> ReadIndexing(const Call& call) {
  const c10::IValue source = call.arg(size_t{0});
  if (!source.isTensor()) return Decline("it does not index a tensor");
  Indexing indexing{.source = source.toTensor()};
  const int64_t rank = indexing.source.dim();
  Stack given;
  if (call.name() == "index") {
    const c10::IValue list = call.arg("indices");
    given.assign(ElementsOf(list).begin(), ElementsOf(list).end());
    indexing.negative = Negative::kFromTheEnd;
  } else if (call.name() == "embedding") {
    given = {call.arg("indices")};
  } else {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, call.Axis("dim", rank));
    given.resize(axis);
    given.push_back(call.arg("index"));
    indexing.picked = {1};
  }
  for (int64_t axis = 0; axis < std::ssize(given); ++axis) {
    if (given[axis].isNone()) continue;
    const std::optional<Dims> sizes =
        HoldsIndices(given[axis]) && axis < rank
            ? BroadcastSizes(indexing.picked, given[axis].toTensor().sizes())
            : std::nullopt;
    if (!sizes) return Decline("its indices are not integers of one shape");
    indexing.picked = *sizes;
    indexing.indices.emplace_back(axis, given[axis].toTensor());
  }
  if (indexing.indices.empty()) return Decline("it has no index");
  // As in NumPy, the picked axes go first unless they are neighbours.
  const int64_t first = indexing.indices.front().first;
  if (indexing.indices.back().first - first < std::ssize(indexing.indices)) {
    indexing.position = first;
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (axis >= std::ssize(given) || given[axis].isNone()) {
      indexing.source_axes.push_back(axis);
    }
  }
  indexing.source_axes.insert(indexing.source_axes.begin() + indexing.position,
                              indexing.picked.size(), Gather::kPicked);
  return indexing;
}

absl::StatusOr<Operation> RecognizeIndexing(const Call& call,
                                            const at::Tensor& result) {
  ABSL_ASSIGN_OR_RETURN(const Indexing indexing, ReadIndexing(call));
  auto gather = std::make_shared<Gather>();
  gather->source_axes = indexing.source_axes;
  Operation operation{.inputs = {call.storages().OperandOf(indexing.source)}};
  for (const auto& [axis, tensor] : indexing.indices) {
    Operand index = call.storages().OperandOf(tensor);
    index.geometry = index.geometry.BroadcastTo(
        result.sizes(), indexing.position + std::ssize(indexing.picked));
    operation.AddInput(std::move(index));
    gather->indices.push_back({axis, indexing.negative});
  }
  operation.what = std::move(gather);
  return operation;
}

}  // namespace

absl::Status Gather::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  const Geometry& result = lowering.result();
  const std::vector<Place> inputs = lowering.InputsAsStored();
  const Place& source = inputs.front();
  const Place output = builder.Allocate(lowering.output(),
                                        source.geometry.rank() == result.rank()
                                            ? lowering.OrderLike({source})
                                            : result.order(),
                                        source.dtype);
  std::vector<Geometry> geometries = {output.geometry, {result.sizes, {}}};
  for (const int64_t axis : source_axes) {
    geometries.back().strides.push_back(
        axis == kPicked ? 0 : source.geometry.strides[axis]);
  }
  std::vector<GatherKernel::Index> picks;
  for (const auto& [axis, negative] : indices) {
    const Place& index = inputs[1 + picks.size()];
    geometries.push_back(index.geometry);
    picks.push_back({source.geometry.sizes[axis], source.geometry.strides[axis],
                     negative, index.dtype == at::kInt});
  }
  const size_t bytes = c10::elementSize(source.dtype);
  GatherKernel::Element filler = {};
  if (!fill.equal(0)) {
    std::memcpy(filler.data(),
                at::detail::scalar_tensor_static(fill, source.dtype, at::kCPU)
                    .data_ptr(),
                bytes);
  }
  builder.Emit(lowering.Describe("gather", "copy"), inputs, {output},
               [kernel = GatherKernel(std::move(geometries), std::move(picks),
                                      bytes, filler),
                last = inputs.size()](void* const* data) {
                 return kernel.Gather(data[0], data + 1, data[last])
                            ? absl::OkStatus()
                            : IndexOutOfRange();
               });
  return absl::OkStatus();
}

std::optional<Forecast> ForecastGather(const Call& call) {
  if (!Indexes(call)) return std::nullopt;
  const absl::StatusOr<Indexing> indexing = ReadIndexing(call);
  return indexing.ok() ? Forecast{{indexing->ResultSizes()}} : Forecast();
}

Recognized RecognizeGather(const Call& call, const at::Tensor& result) {
  if (Indexes(call)) return RecognizeIndexing(call, result);
  if (call.name() != "gather") return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, call.Axis("dim", result.dim()));
  const at::Tensor source = call.arg("self").toTensor();
  if (source.dim() != result.dim() || !HoldsIndices(call.arg("index"))) {
    return Decline("its index is of an unusual kind");
  }
  auto gather = std::make_shared<Gather>();
  gather->source_axes = RowMajor(result.dim());
  gather->source_axes[axis] = Gather::kPicked;
  gather->indices = {{axis}};
  return Operation{
      .what = std::move(gather),
      .inputs = {call.storages().OperandOf(source),
                 call.storages().OperandOf(call.arg("index").toTensor())}};
}

}  // namespace graft::tuned
