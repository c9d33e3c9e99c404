// Run-time guards, for a rewrite whose condition cannot be proved beforehand.
// Only TorchScript needs them: an exported graph knows its shapes.

#ifndef GRAFT_FREEZING_PASSES_GUARD_H_
#define GRAFT_FREEZING_PASSES_GUARD_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graft/ir/builder.h"
#include "graft/matcher/match.h"

namespace graft {

using BuildValue = absl::FunctionRef<absl::StatusOr<Value*>(Builder&)>;

// The bool that says whether `tensor` has `rank`.
absl::StatusOr<Value*> BuildRankTest(Builder& builder, Value* tensor,
                                     int64_t rank);

// A branch that gives what `when_true` or `when_false` builds.
absl::StatusOr<Value*> BuildBranch(Builder& builder, Value* condition,
                                   Type type, BuildValue when_true,
                                   BuildValue when_false);

// What `rewritten` builds if `condition` holds, and else what `match`, which
// has one output, computes now.
absl::StatusOr<Value*> BuildGuarded(const Match& match, Builder& builder,
                                    Value* condition, BuildValue rewritten);

// True for a node that a guard falls back to, which no rule should guard again.
bool IsFallback(const Node& node);

}  // namespace graft

#endif  // GRAFT_FREEZING_PASSES_GUARD_H_
