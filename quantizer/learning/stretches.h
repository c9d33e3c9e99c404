// Cuts a model into the blocks of layers that learn together.

#ifndef GRAFT_QUANTIZER_LEARNING_STRETCHES_H_
#define GRAFT_QUANTIZER_LEARNING_STRETCHES_H_

#include <cstddef>
#include <vector>

#include "absl/types/span.h"
#include "graft/ir/node.h"
#include "graft/quantizer/learning/stepper.h"

namespace graft::learning {

// The first and the last call of a fused group, in the graph's body.
struct GroupEnds {
  const Node* base;
  const Node* last;
};

// Some nodes of the body, from `first` up to `end`.
struct Stretch {
  const Node* first = nullptr;
  const Node* end = nullptr;
  std::vector<size_t> layers = {};
  // What its layers lead to, and later nodes read.
  std::vector<const Value*> results = {};
};

// A stretch ends where one tensor carries all that the layers have computed, as
// it does after a residual block, unless that makes it too short or too long.
std::vector<Stretch> FindStretches(const Stepper& model,
                                   absl::Span<const GroupEnds> layers);

}  // namespace graft::learning

#endif  // GRAFT_QUANTIZER_LEARNING_STRETCHES_H_
