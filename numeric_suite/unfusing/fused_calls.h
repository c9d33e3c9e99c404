// The fused calls of PyTorch's transformer layers, in plain operators.

#ifndef GRAFT_NUMERIC_SUITE_UNFUSING_FUSED_CALLS_H_
#define GRAFT_NUMERIC_SUITE_UNFUSING_FUSED_CALLS_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "graft/ir/graph.h"

namespace graft::unfusing {

// An encoder drops its padding before its layers, and puts it back after them.
inline constexpr absl::string_view kNest = "aten._nested_tensor_from_mask";
inline constexpr absl::string_view kPad = "aten.to_padded_tensor";

bool IsFusedCall(const Node& node);

// Replaces `pad`, a call of kPad whose tensor is no longer nested, by a fill of
// the positions at which `mask` is not zero.
absl::Status FillPadding(Node& pad, Value* mask);

// Replaces each fused call whose options are literals.
absl::Status SpellOutFusedCalls(Graph& graph);

}  // namespace graft::unfusing

#endif  // GRAFT_NUMERIC_SUITE_UNFUSING_FUSED_CALLS_H_
