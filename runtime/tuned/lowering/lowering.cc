#include "graft/runtime/tuned/lowering/lowering.h"

#include <cstdint>

namespace graft::tuned {

std::vector<Place> Lowering::Inputs() const {
  std::vector<Place> inputs;
  inputs.reserve(operation_.inputs.size());
  for (const Operand& input : operation_.inputs) {
    inputs.push_back(builder_.FindWide(input));
  }
  return inputs;
}

std::vector<Place> Lowering::InputsAsStored() const {
  std::vector<Place> inputs;
  inputs.reserve(operation_.inputs.size());
  for (const Operand& input : operation_.inputs) {
    inputs.push_back(builder_.Find(input));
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

}  // namespace graft::tuned
