#ifndef GRAFT_REWRITER_FOLDER_H_
#define GRAFT_REWRITER_FOLDER_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "graft/ir/builder.h"
#include "graft/ir/effects.h"
#include "graft/matcher/weight_evaluator.h"

namespace graft {

// Takes the calls of a replacement that read only weights and literals, and
// computes their results when another call needs them. The calls stand in the
// graph only as long as the folder lives.
class Folder {
 public:
  // Unless it is `enabled` and the graph's operators can be run, it takes none.
  Folder(bool enabled, const Effects& effects, Builder& builder);
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  // The call, whose results may go only to Take() and Resolve(); null if it
  // cannot be folded.
  absl::StatusOr<Node*> Take(const NodeSpec& call);
  // `argument`, with a constant or a literal for each result of a taken call.
  absl::StatusOr<Argument> Resolve(const Argument& argument);

 private:
  bool IsKnown(const Argument& argument) const;
  absl::Status Compute(Value* value);

  const Effects& effects_;
  Builder& builder_;
  const WeightEvaluator* evaluator_;
  std::vector<Node*> calls_;
  absl::flat_hash_set<const Node*> taken_;
  absl::flat_hash_map<const Value*, Argument> computed_;
};

}  // namespace graft

#endif  // GRAFT_REWRITER_FOLDER_H_
