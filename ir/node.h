// The parts of a graph: values, nodes and blocks. They are read here and edited
// only through their Graph, which owns them.

#ifndef GRAFT_IR_NODE_H_
#define GRAFT_IR_NODE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/argument.h"
#include "graft/ir/schema.h"
#include "graft/ir/type.h"

namespace graft {

class Block;
class Graph;
class Node;

// FX's node kinds.
enum class NodeKind : uint8_t {
  // An input of the graph, or a parameter of a nested block; these come first.
  // An argument, if there is one, is its default.
  kPlaceholder,
  kGetAttr,       // A parameter, buffer or constant; the target is its name.
  kCallFunction,  // "aten.relu.default", "operator.mul", "prim.If".
  kCallMethod,    // "relu", called on the first argument.
  kCallModule,    // The target is the submodule's path; see Node::ancestry().
  // The end of a block. Its arguments are the block's results; its keyword
  // arguments are a pattern's dictionary of named nodes.
  kOutput,
};

// The content of an attribute. This package never looks inside; model/ keeps
// tensors here.
class Payload {
 public:
  virtual ~Payload() = default;

  // Equal for payloads that may share memory; null for one that is immutable.
  virtual const void* storage() const = 0;
  virtual Type type() const = 0;
  // True if both hold the same dtype, shape and bits.
  virtual bool SameValue(const Payload& other) const = 0;
};

// What a get_attr node yields.
struct Attribute {
  enum class Role : uint8_t {
    kParameter,  // Whoever holds the model may replace or train it.
    kBuffer,     // Likewise, but it is not trained.
    kConstant,   // Nothing outside the graph changes it. The graph still may.
  };

  Role role = Role::kParameter;
  std::shared_ptr<const Payload> payload = {};  // Null in a graph from text.
};

// One place where a value is read: `user->operands()[operand]`.
struct Use {
  Node* user;
  uint32_t operand;
};

// A result of a node, assigned once.
class Value {
 public:
  Node* node() const { return node_; }
  size_t index() const { return index_; }  // Among node()->results().
  // Unique in its graph and below Graph::value_id_limit(), to index arrays by.
  size_t id() const { return id_; }
  const std::string& name() const { return name_; }  // Unique in its graph.
  const Type& type() const { return type_; }
  void set_type(Type type) { type_ = std::move(type); }

  // In no particular order; a node that reads the value twice is there twice.
  absl::Span<const Use> uses() const { return uses_; }
  // The node that reads it, if exactly one does; else null.
  Node* sole_user() const;

 private:
  friend class Graph;

  Node* node_ = nullptr;
  uint32_t index_ = 0;
  uint32_t id_ = 0;
  std::string name_;
  Type type_;
  std::vector<Use> uses_;
};

class Node {
 public:
  using Metadata = std::map<std::string, std::string, std::less<>>;

  NodeKind kind() const { return kind_; }
  const std::string& target() const { return *target_; }
  // A function's target without its overload ("aten.add"); else the target.
  absl::string_view op() const;
  // Null for anything but a call of a known operator.
  const Schema* schema() const { return schema_; }
  // Whether it calls a function with `trait`, whether that has a schema or not.
  bool Has(Trait trait) const;
  // Unique in its graph and below Graph::node_id_limit(), to index arrays by.
  size_t id() const { return id_; }

  // With a schema, args() has one entry for each parameter, defaults filled in,
  // and kwargs() is empty. Without one, kwargs() is sorted by name.
  absl::Span<const Argument> args() const { return args_; }
  absl::Span<const NamedArgument> kwargs() const { return kwargs_; }
  // None if there is no such argument.
  const Argument& arg(size_t index) const;
  const Argument& arg(absl::string_view name) const;
  // The values in args() and kwargs(), depth first, repeats included. What the
  // nested blocks read from outside is not here; see CapturedValues().
  absl::Span<Value* const> operands() const { return operands_; }

  // A returned tuple or list is unpacked into one result per element, unless
  // the node has a single result whose type is a list.
  absl::Span<Value* const> results() const { return results_; }
  Value* result(size_t index = 0) const { return results_[index]; }

  // Nested blocks may read any value that is defined before this node.
  absl::Span<Block* const> blocks() const { return blocks_; }
  Block* parent() const { return parent_; }
  Node* prev() const { return prev_; }  // Null at the start of the block.
  Node* next() const { return next_; }  // Null after the output node.
  // Program order, in which a node comes before its nested blocks.
  bool IsBefore(const Node& other) const;
  // An erased node stays addressable, and empty, as long as its graph.
  bool erased() const { return parent_ == nullptr; }

  // For get_attr.
  const Attribute& attribute() const { return attribute_; }
  // For call_module: the module's class, then its base classes, nearest first.
  absl::Span<const std::string> ancestry() const { return ancestry_; }

  // The original layers that this node stands for, the principal one first.
  absl::Span<const std::string> layers() const { return layers_; }
  void set_layers(std::vector<std::string> layers) {
    layers_ = std::move(layers);
  }
  // The name to use in reports and errors: the principal layer if there is one.
  std::string label() const;

  // Free for annotations; kept through a copy, and a save and load of a .pt2.
  const Metadata& metadata() const { return metadata_; }
  Metadata& metadata() { return metadata_; }

 private:
  friend class Graph;

  // Where operands_[i] is written, and its place in that value's uses.
  struct OperandLink {
    Argument* slot;
    uint32_t use;
  };

  NodeKind kind_ = NodeKind::kCallFunction;
  uint32_t id_ = 0;
  uint32_t index_position_ = 0;  // In Graph::NodesWithTarget().
  uint64_t order_ = 0;           // Grows along the block.
  const std::string* target_ = nullptr;
  const Schema* schema_ = nullptr;
  Block* parent_ = nullptr;
  Node* prev_ = nullptr;
  Node* next_ = nullptr;
  std::vector<Argument> args_;
  std::vector<NamedArgument> kwargs_;
  std::vector<Value*> operands_;
  std::vector<OperandLink> links_;
  std::vector<Value*> results_;
  std::vector<Block*> blocks_;
  Attribute attribute_;
  std::vector<std::string> ancestry_;
  std::vector<std::string> layers_;
  Metadata metadata_;
};

// Placeholders, then other nodes, then one output node.
class Block {
 public:
  // Do not erase the node that an iterator points to; walk Graph::AllNodes().
  class Iterator {
   public:
    using iterator_category = std::forward_iterator_tag;
    using value_type = Node*;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = Node*;

    Iterator() = default;
    explicit Iterator(Node* node) : node_(node) {}
    Node* operator*() const { return node_; }
    Iterator& operator++() {
      node_ = node_->next();
      return *this;
    }
    Iterator operator++(int) {
      return Iterator(std::exchange(node_, node_->next()));
    }
    bool operator==(const Iterator&) const = default;

   private:
    Node* node_ = nullptr;
  };

  Iterator begin() const { return Iterator(first_); }
  Iterator end() const { return {}; }
  Node* first() const { return first_; }
  Node* output() const { return output_; }
  // The placeholders' values.
  std::vector<Value*> parameters() const;
  absl::Span<const Argument> results() const { return output_->args(); }

  Graph& graph() const { return *graph_; }
  Node* owner() const { return owner_; }  // Null for the graph's body.
  int depth() const { return depth_; }    // 0 for the graph's body.

 private:
  friend class Graph;

  Graph* graph_ = nullptr;
  Node* owner_ = nullptr;
  Node* first_ = nullptr;
  Node* output_ = nullptr;
  int depth_ = 0;
};

// The values from outside that the blocks of `node` read, each once, in order.
std::vector<Value*> CapturedValues(const Node& node);

// `node` if it is in `block`, else the node of `block` that encloses it, else
// null.
const Node* AncestorIn(const Block& block, const Node& node);

// True if a node placed at `position` could read `value`.
bool IsVisibleAt(const Value& value, const Node& position);

}  // namespace graft

#endif  // GRAFT_IR_NODE_H_
