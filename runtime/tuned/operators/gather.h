// An operation that picks elements by tensors of indices.

#ifndef GRAFT_RUNTIME_TUNED_OPERATORS_GATHER_H_
#define GRAFT_RUNTIME_TUNED_OPERATORS_GATHER_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/simd/gather.h"

namespace graft::tuned {

// Input 0 is the source. Each further one has indices, and the sizes of the
// result.
struct Gather final : Kernel {
  static constexpr int64_t kPicked = -1;

  struct Index {
    int64_t axis = 0;  // Of the source.
    GatherKernel::Negative negative = GatherKernel::Negative::kError;
  };

  absl::Status Lower(Lowering& lowering) const override;
  bool MakesAnyType() const override { return true; }

  // For each axis of the result, that of the source which it walks along, or
  // kPicked.
  Dims source_axes;
  std::vector<Index> indices;
  c10::Scalar fill = 0;
};

// True for a tensor of indices that a GatherKernel can read.
inline bool HoldsIndices(const c10::IValue& value) {
  return value.isTensor() && (value.toTensor().scalar_type() == at::kLong ||
                              value.toTensor().scalar_type() == at::kInt);
}

inline absl::Status IndexOutOfRange() {
  return absl::OutOfRangeError("an index is out of range");
}

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_GATHER_H_
