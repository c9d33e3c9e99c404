// The ways to take calls and outputs from a candidate. Each may run it, may
// throw, and fails if nothing would be left.

#ifndef GRAFT_WORKFLOWS_REDUCE_EDITS_H_
#define GRAFT_WORKFLOWS_REDUCE_EDITS_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "graft/model/model.h"

namespace graft::reducing {

// An edit of any run of a model's parts, from `begin` up to `end`.
struct RangeEdit {
  size_t (*count)(const Model& model);
  absl::StatusOr<Model> (*apply)(const Model& model, size_t begin, size_t end);
};

// Of the body's calls. What the others read from them becomes an input, with
// the value that it had. What they read from the others becomes an output, the
// latest first.
extern const RangeEdit kRemoveCalls;
// Of the calls, nested ones too, that have an operand of their result's type.
// The first or the second of those takes the result's place.
extern const RangeEdit kBypassByFirst;
extern const RangeEdit kBypassBySecond;
// With the calls that only they need.
extern const RangeEdit kCutOutputs;
// Of the blocks of the body's calls: the one at `begin` takes its call's place,
// and runs once. Its parameters become inputs.
extern const RangeEdit kEnterBlock;

// With the sizes of its sample inputs in place of any symbolic ones.
absl::StatusOr<Model> WithStaticSizes(const Model& model);

}  // namespace graft::reducing

#endif  // GRAFT_WORKFLOWS_REDUCE_EDITS_H_
