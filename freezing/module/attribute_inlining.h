// Replaces reads of attributes, in the graphs of entry points.

#ifndef GRAFT_FREEZING_MODULE_ATTRIBUTE_INLINING_H_
#define GRAFT_FREEZING_MODULE_ATTRIBUTE_INLINING_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/freezing/module/state_usage.h"

namespace graft {

// Makes constants of the attributes that never change. Returns true if more
// than tensor operators read them, so that they may decide something. Only then
// is `usage` stale.
bool InlineConstantAttributes(absl::Span<const EntryPoint> entries,
                              const StateUsage& usage);

// An attribute that a module is to gain.
struct HoistedTensor {
  Slot slot;
  at::Tensor tensor;
};

// Dissolves each container attribute that never changes, although tensors in it
// do: those become attributes of their own, and the rest constants. Fails if
// another attribute that is read overlaps such a tensor.
absl::StatusOr<std::vector<HoistedTensor>> HoistWrittenElements(
    const ScriptObject& root, absl::Span<const EntryPoint> entries,
    const StateUsage& usage);

}  // namespace graft

#endif  // GRAFT_FREEZING_MODULE_ATTRIBUTE_INLINING_H_
