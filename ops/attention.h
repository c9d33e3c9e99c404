#ifndef GRAFT_OPS_ATTENTION_H_
#define GRAFT_OPS_ATTENTION_H_

#include <optional>

#include "graft/ir/node.h"

namespace graft {

// softmax(query · keyᵀ · scale + mask) · value, as one call with one result.
struct Attention {
  Argument query;
  Argument key;
  Argument value;
  Argument mask;  // Or None.
  Argument dropout;
  Argument causal;
  Argument scale;  // None for 1 / sqrt(depth).
};

std::optional<Attention> AsAttention(const Node& node);

}  // namespace graft

#endif  // GRAFT_OPS_ATTENTION_H_
