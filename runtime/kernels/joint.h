// Several layers as one job. Each gives the bytes that it would give alone.

#ifndef GRAFT_RUNTIME_KERNELS_JOINT_H_
#define GRAFT_RUNTIME_KERNELS_JOINT_H_

#include "absl/types/span.h"
#include "graft/runtime/kernels/convolution.h"

namespace graft::kernels {

// Runs layers that have the same input, such as the projections of query, key
// and value. Where they are alike, that is rounded once for all.
void RunSideBySide(absl::Span<const BoundLayer> layers);

// True for the direct layers without groups, and the depthwise ones.
bool CanRunInBands(const Convolution& layer);

// Runs such layers, each on the output of the one before, a band of rows at a
// time. What passes between them stays in the thread's cache, so only the first
// input and the last output need data. Those between are dense and
// channels-last. The output must not overlap the input.
void RunInBands(absl::Span<const BoundLayer> layers);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_JOINT_H_
