#ifndef GRAFT_IR_BUILDER_H_
#define GRAFT_IR_BUILDER_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"

namespace graft {

// Inserts a run of nodes at one place, on behalf of the same layers, and can
// take them back.
class Builder {
 public:
  // New nodes go in front of `before`.
  explicit Builder(Node* before, std::vector<std::string> layers = {})
      : before_(before), layers_(std::move(layers)) {}

  Graph& graph() const { return before_->parent()->graph(); }
  Node* position() const { return before_; }
  void set_position(Node* before) { before_ = before; }
  void set_layers(std::vector<std::string> layers) {
    layers_ = std::move(layers);
  }

  // A call that names no layers gets the builder's.
  absl::StatusOr<Node*> Insert(NodeSpec spec);
  // Calls a function that has one result.
  absl::StatusOr<Value*> Call(absl::string_view target,
                              std::vector<Argument> args,
                              std::vector<NamedArgument> kwargs = {});
  // A get_attr of a new constant, under a fresh name like `hint`.
  Value* Constant(absl::string_view hint,
                  std::shared_ptr<const Payload> payload);

  // What was inserted, in order.
  absl::Span<Node* const> inserted() const { return inserted_; }
  // Erases it all. Nothing else may read its results.
  void Rollback();

 private:
  Node* before_;
  std::vector<std::string> layers_;
  std::vector<Node*> inserted_;
};

}  // namespace graft

#endif  // GRAFT_IR_BUILDER_H_
