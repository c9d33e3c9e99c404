// What a candidate's values are when it runs on its sample inputs. Nothing here
// changes its state.

#ifndef GRAFT_WORKFLOWS_REDUCE_OBSERVATION_H_
#define GRAFT_WORKFLOWS_REDUCE_OBSERVATION_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "graft/model/model.h"

namespace graft::reducing {

// A value as it is when the run gets to `reader`, which may be its own node.
struct Reading {
  Value* value;
  const Node* reader;
};

// A copy for each of `readings`, or None if the run never made it. The run goes
// no further than it has to, since the next call may be the one that crashes.
Values Record(const Model& model, const std::vector<Reading>& readings);

// By the names of values, as far as the run went.
struct Observation {
  absl::Status outcome;
  absl::flat_hash_map<std::string, Type> types;
  absl::flat_hash_map<std::string, Argument> numbers;
};

Observation Observe(const Model& model);

// Fails unless `model` runs, and its values have the sizes that it states.
absl::Status CheckRuns(const Model& model);

// Gives each value of `draft` the type that it had, and puts literals in place
// of the numbers that its body computes, such as sizes.
void Specialize(const Observation& seen, Model& draft);

}  // namespace graft::reducing

#endif  // GRAFT_WORKFLOWS_REDUCE_OBSERVATION_H_
