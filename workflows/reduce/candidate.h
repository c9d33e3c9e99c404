// A candidate is a model of one method, with sample inputs. An edit makes a new
// one that no file stands behind, so its inputs and outputs are flat.

#ifndef GRAFT_WORKFLOWS_REDUCE_CANDIDATE_H_
#define GRAFT_WORKFLOWS_REDUCE_CANDIDATE_H_

#include <compare>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/model/model.h"

namespace graft::reducing {

// What a reduction lowers, the weightiest first.
struct Size {
  static Size Of(const Model& model);
  auto operator<=>(const Size&) const = default;

  size_t own_calls = 0;  // Without the copies of inputs that Finish() adds.
  size_t calls = 0;
  size_t dynamic_values = 0;
  size_t outputs = 0;
  int64_t elements = 0;  // Of the inputs and the weights.
};

bool IsCall(const Node* node);
// Without those of nested blocks.
std::vector<Node*> CallsOf(const Block& block);

// The graph and the sample inputs of `model`, whose tensors it shares.
Model Draft(const Model& model);

// Appends an input whose sample is `sample`.
Value* AddInput(Model& draft, absl::string_view name, Type type,
                c10::IValue sample);

// Drops the inputs and weights of `draft` that nothing reads. An input that it
// writes, and `original` does not, is copied first: a test that calls the model
// twice would else see a difference that is no fault. Fails if no call or no
// output is left.
absl::StatusOr<Model> Finish(Model draft, const Model& original);

}  // namespace graft::reducing

#endif  // GRAFT_WORKFLOWS_REDUCE_CANDIDATE_H_
