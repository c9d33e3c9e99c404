// An archive's graph has no get_attr nodes: its state is "lifted" to inputs.

#ifndef GRAFT_MODEL_PT2_LIFTING_H_
#define GRAFT_MODEL_PT2_LIFTING_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/graph.h"
#include "graft/model/pt2/payloads.h"
#include "graft/model/pt2/remainder.h"

namespace graft::pt2 {

// Issues Python identifiers, each once.
class Identifiers {
 public:
  Identifiers();

  void Reserve(absl::string_view name) { suffixes_.try_emplace(name, 0); }
  // `hint` itself if it is an identifier and still free.
  std::string Fresh(absl::string_view hint);

 private:
  absl::flat_hash_map<std::string, int> suffixes_;  // The last one issued.
};

struct LiftedState {
  // In PyTorch's order: parameters, buffers, constants. Each has a name that a
  // torch.nn.Module can hold beside the others.
  std::vector<StoredTensor> tensors;
  std::vector<const Value*> values;  // One for each tensor.
};

// Edits `graph` so that each tensor attribute has one get_attr, in the body,
// and any other attribute is a literal.
absl::StatusOr<LiftedState> LiftState(Graph& graph, const Remainder& remainder);

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_LIFTING_H_
