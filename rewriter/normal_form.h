// One spelling for a graph, whether or not run_decompositions() was called on
// its program, so that one pattern serves both. docs/rules.md describes it.

#ifndef GRAFT_REWRITER_NORMAL_FORM_H_
#define GRAFT_REWRITER_NORMAL_FORM_H_

#include "absl/status/statusor.h"
#include "graft/ir/graph.h"

namespace graft {

// Brings `graph` into the normal form, and returns the number of edits. It
// computes the same values up to rounding, though its results may have other
// strides. A call stays as it is where its types are unknown, or where an
// in-place write could show the difference.
absl::StatusOr<int> Normalize(Graph& graph);

}  // namespace graft

#endif  // GRAFT_REWRITER_NORMAL_FORM_H_
