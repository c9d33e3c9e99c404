#ifndef GRAFT_OPS_PARTS_H_
#define GRAFT_OPS_PARTS_H_

#include <vector>

#include "graft/ir/node.h"

namespace graft {

// The values that a split, or adjacent slices, cut `whole` into, in order. None
// if it is read in another way.
std::vector<const Value*> PartsOf(const Value& whole);

}  // namespace graft

#endif  // GRAFT_OPS_PARTS_H_
