#ifndef GRAFT_WORKFLOWS_REDUCE_TRACING_H_
#define GRAFT_WORKFLOWS_REDUCE_TRACING_H_

#include "absl/status/statusor.h"
#include "graft/model/model.h"

namespace graft::reducing {

// A candidate of the tensor operators that a TorchScript model calls for its
// sample inputs. Numbers become literals, and a tensor that no such operator
// made becomes an input. Fails if the model does. May throw.
absl::StatusOr<Model> Traced(const Model& model);

}  // namespace graft::reducing

#endif  // GRAFT_WORKFLOWS_REDUCE_TRACING_H_
