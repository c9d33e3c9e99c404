// The names under which a back end logs tensors. Needs no LibTorch.

#ifndef GRAFT_NUMERIC_SUITE_LOGGED_TENSOR_NAMES_H_
#define GRAFT_NUMERIC_SUITE_LOGGED_TENSOR_NAMES_H_

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "graft/ir/graph.h"

namespace graft {

// A name means one tensor, however the model is rewritten: what the layer of
// that name gave in the original model, at the moment when it gave it.
//
//   "conv1"      The convolution's own result, before any BatchNorm.
//   "relu"       The result of a call that fuses conv1, bn1 and relu.
//   "lstm:1"     The second result of a layer that has several.
//   "q+k+v"      Those layers' results side by side, as a merged call has them.
//
// Weights, inputs, the inner values of a replacement and values in loops have
// no name.
class TensorNames {
 public:
  static constexpr char kJoiner = '+';

  // `graph` must outlive the calls of Find() and Absorber(), unedited.
  explicit TensorNames(const Graph& graph);

  // The name of `value`, which is of the graph or of a copy or region of it.
  // Empty if it has none.
  absl::string_view NameOf(const Value& value) const;

  // The value that `name` means. Null for a joined name, or if there is none.
  const Value* Find(absl::string_view name) const;
  // The last call that does the work of `layer`; null if none does.
  const Node* Absorber(absl::string_view layer) const;

 private:
  absl::flat_hash_map<std::string, const Value*> values_;
  absl::flat_hash_map<std::string, const Node*> absorbers_;
  absl::flat_hash_map<std::string, std::string> names_;  // By Value::name().
};

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_LOGGED_TENSOR_NAMES_H_
