// What may be assumed of an operator without running it.

#ifndef GRAFT_RUNTIME_TUNED_TRACING_OPERATORS_H_
#define GRAFT_RUNTIME_TUNED_TRACING_OPERATORS_H_

#include <cstdint>

#include "absl/strings/string_view.h"
#include "graft/ir/node.h"

namespace graft::tuned {

// The operator without its overload, its "aten." and the underscore of an
// in-place form: "relu" for aten.relu_.default, but "prim.If".
absl::string_view BaseName(const Node& node);

// True if its first argument is all that `node` writes.
bool IsInPlace(const Node& node);

// True if the elements of its tensors decide nothing but the elements of the
// tensors that it makes: not their shapes, nor any other result. Dropout,
// indexing and the like are listed too; see Call::IsReplayable().
bool HasStaticShapes(const Node& node);

// True if only the metadata of its tensors decide its results that are not
// tensors.
bool IsViewOrQuery(const Node& node);

// True if its kernel fails on some layouts of an operand of `rank`, so that
// only the strides that the interpreter gives that will do.
bool NeedsTracedStrides(const Node& node, int64_t rank);

// True for zeros_like() and its kin, which read no element.
bool IsFill(const Node& node);

// True if it does nothing but compute its results from its operands, or fail.
bool IsFunction(const Node& node);

// True if it runs one of its blocks once, and returns that block's results.
bool IsBranchOrWrapper(const Node& node);

// True for convolutions and matrix products, which make planning worthwhile.
bool IsHeavy(const Node& node);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TRACING_OPERATORS_H_
