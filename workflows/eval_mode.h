#ifndef GRAFT_WORKFLOWS_EVAL_MODE_H_
#define GRAFT_WORKFLOWS_EVAL_MODE_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/model.h"

namespace graft {

// The calls that a switch to eval mode changed, by rule. Empty for a model that
// was in it.
using Switched = std::map<std::string, int>;

// A copy of `model` in eval mode, which shares the tensors that nothing writes.
// Adds to the other two arguments. Fails where only the user can tell the mode.
absl::StatusOr<Model> InEvalMode(const Model& model, Switched& switched,
                                 std::vector<std::string>& warnings);

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_EVAL_MODE_H_
