#ifndef GRAFT_IR_GRAPH_H_
#define GRAFT_IR_GRAPH_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/argument.h"
#include "graft/ir/node.h"
#include "graft/ir/schema.h"
#include "graft/ir/type.h"

namespace graft {

// How deep blocks, and lists in an argument, may nest. These are the only
// things that graft recurses on.
inline constexpr int kMaxNesting = 200;

// A node to be inserted.
struct NodeSpec {
  NodeKind kind = NodeKind::kCallFunction;
  std::string target = {};
  std::vector<Argument> args = {};
  std::vector<NamedArgument> kwargs = {};
  // One for each result. If unset: as the schema or the payload says, else one
  // result of unknown type.
  std::optional<std::vector<Type>> result_types = {};
  std::vector<std::string> result_names = {};  // Hints; made unique.
  std::vector<std::string> layers = {};
  Attribute attribute = {};
  std::vector<std::string> ancestry = {};
  Node::Metadata metadata = {};

  // Everything of `node` but its nested blocks.
  static NodeSpec From(const Node& node);
};

// An SSA graph shaped like FX's. Edits take constant time (amortized), and
// pointers to its parts stay valid as long as the graph. Edits do not check
// that values are defined before they are read; Verify() does.
//
//   Graph graph;
//   Value* x = graph.AddParameter(graph.body(), "x");
//   ABSL_ASSIGN_OR_RETURN(
//       Node* relu, graph.Insert(graph.body().output(),
//                                {.target = "aten.relu.default", .args =
//                                {x}}));
//   graph.SetResults(graph.body(), {relu->result()});
//
// Several threads may read a graph that none edits.
class Graph {
 public:
  // Told of every edit, while registered.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void Inserted(Node* /*node*/) {}
    // Its arguments were, or one value in them was, replaced.
    virtual void Changed(Node* /*node*/) {}
    // Called while the node is still whole and in place.
    virtual void Erasing(Node* /*node*/) {}
  };

  // `schemas` must outlive the graph.
  explicit Graph(const SchemaRegistry& schemas = CoreSchemas());
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

  // A copy with the same names and the same shared payloads.
  Graph Clone() const;

  const SchemaRegistry& schemas() const;
  Block& body() const;
  std::vector<Value*> inputs() const { return body().parameters(); }
  absl::Span<const Argument> outputs() const { return body().results(); }

  // Every node in program order, those of nested blocks too. It is a snapshot,
  // so the caller may edit as it goes, and skip what is erased().
  std::vector<Node*> AllNodes() const;
  // In no particular order, and valid until the next edit.
  absl::Span<Node* const> NodesWithTarget(absl::string_view target) const;
  // Null if no value has that name.
  Value* FindValue(absl::string_view name) const;
  size_t num_nodes() const;
  size_t node_id_limit() const;
  size_t value_id_limit() const;

  // Inserts a node in front of `before`. A function that the registry knows has
  // its arguments normalized, and fails if they do not fit its schema.
  absl::StatusOr<Node*> Insert(Node* before, NodeSpec spec);
  // Inserts a copy of `node`, which may be of another graph, with its nested
  // blocks. `outer` gives the argument to use for each value that it reads.
  absl::StatusOr<Node*> InsertCopy(Node* before, const Node& node,
                                   absl::FunctionRef<Argument(Value*)> outer);
  // Appends a placeholder to those of `block`.
  Value* AddParameter(Block& block, absl::string_view name, Type type = {});
  // Appends an empty block to those of `node`; fails beyond kMaxNesting.
  absl::StatusOr<Block*> AddBlock(Node* node);
  void SetResults(Block& block, std::vector<Argument> results,
                  std::vector<NamedArgument> names = {});

  // `index` must be below node->args().size().
  void SetArgument(Node* node, size_t index, Argument argument);
  // Replaces or adds the argument called `name`; fails if the node has a schema
  // without such a parameter.
  absl::Status SetArgument(Node* node, absl::string_view name,
                           Argument argument);
  void SetAttribute(Node* get_attr, Attribute attribute);
  // Makes the readers of `from` read `to`, which may be a literal or a list.
  void ReplaceUses(Value* from, const Argument& to);
  void ReplaceUsesIf(Value* from, const Argument& to,
                     absl::FunctionRef<bool(const Node& user)> condition);
  // Moves `node`, with its blocks, in front of `before`, in the same block.
  // Listeners see it erased and inserted.
  void Move(Node* node, Node* before);
  // Erases `node` and its blocks. Its results must have no uses.
  void Erase(Node* node);

  // An attribute name like `hint` that no get_attr of this graph has had.
  std::string FreshAttributeName(absl::string_view hint);

  void AddListener(Listener* listener);
  void RemoveListener(Listener* listener);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graft

#endif  // GRAFT_IR_GRAPH_H_
