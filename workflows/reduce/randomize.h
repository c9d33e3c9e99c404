#ifndef GRAFT_WORKFLOWS_REDUCE_RANDOMIZE_H_
#define GRAFT_WORKFLOWS_REDUCE_RANDOMIZE_H_

#include <cstdint>

#include "graft/model/model.h"

namespace graft::reducing {

// Gives each weight and sample input of `model` new memory, with random
// numbers, and drops the nodes' metadata. A model that shares the tensors
// changes too. All that is kept of a tensor's elements is whether floats were
// all positive, as variances are, and whether integers were all below 1. May
// throw.
void Randomize(Model& model, uint64_t seed);

}  // namespace graft::reducing

#endif  // GRAFT_WORKFLOWS_REDUCE_RANDOMIZE_H_
