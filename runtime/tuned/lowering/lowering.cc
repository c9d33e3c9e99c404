#include "graft/runtime/tuned/lowering/lowering.h"

#include <cstdint>
#include <utility>

namespace graft::tuned {

std::vector<Place> Lowering::Inputs() const {
  std::vector<Place> inputs;
  for (size_t i = 0; i < operation_.inputs.size(); ++i) {
    inputs.push_back(Input(i));
  }
  return inputs;
}

AxisOrder Lowering::OrderLike(absl::Span<const Place> inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Geometry& geometry = inputs[i].geometry;
    const Array& array = builder_.dataflow().arrays[operation_.inputs[i].array];
    if (array.kind != Array::Kind::kComputed || geometry.Repeats()) continue;
    // The strides of axes of size 1 must not decide.
    const int64_t rank = geometry.rank();
    if (geometry.IsContiguous()) return RowMajor(rank);
    if (rank > 2 && geometry.RowStride(1)) return WithInnermost(rank, 1);
    return geometry.order();
  }
  return result().order();
}

PlanStep Lowering::Describe(std::string kernel,
                            std::string implementation) const {
  return DescribeStep(operation_.nodes, std::move(kernel),
                      std::move(implementation));
}

}  // namespace graft::tuned
