// What the tracer may assume of a node without running it, from its operator's
// traits.

#ifndef GRAFT_RUNTIME_TUNED_TRACING_NODE_FACTS_H_
#define GRAFT_RUNTIME_TUNED_TRACING_NODE_FACTS_H_

#include <cstdint>

#include "absl/strings/string_view.h"
#include "graft/ir/node.h"

namespace graft::tuned {

// True if its first argument is all that `node` writes.
bool IsInPlace(const Node& node);

// True if the elements of its tensors decide nothing but the elements of the
// tensors that it makes: not their shapes, nor any other result. Dropout,
// indexing and the like are listed too; see Call::IsReplayable().
bool HasStaticShapes(const Node& node);

// True if it does nothing but compute its results from its operands, or fail.
bool IsFunction(const Node& node);

// True if it runs one of its blocks once, and returns that block's results.
bool IsBranchOrWrapper(const Node& node);

// True for convolutions, matrix products and recurrent layers, which make
// planning worthwhile.
bool IsHeavy(const Node& node);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TRACING_NODE_FACTS_H_
