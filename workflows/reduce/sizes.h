// Smaller tensors for a candidate.

#ifndef GRAFT_WORKFLOWS_REDUCE_SIZES_H_
#define GRAFT_WORKFLOWS_REDUCE_SIZES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/model.h"

namespace graft::reducing {

// Axes that shrink together: one of one input, or else all of a `size`. Which
// axes must agree is not known, but those that must are equal.
struct Extent {
  int64_t size = 0;
  std::optional<size_t> input = {};
  int64_t axis = 0;
};

// One for each size of the inputs and weights, the largest first.
std::vector<Extent> SharedExtents(const Model& model);
// One for each axis of each input.
std::vector<Extent> InputExtents(const Model& model);

// Keeps the first `size` elements along `extent`. Fails unless the result runs.
// May throw.
absl::StatusOr<Model> Shrink(const Model& model, const Extent& extent,
                             int64_t size);

}  // namespace graft::reducing

#endif  // GRAFT_WORKFLOWS_REDUCE_SIZES_H_
