// A graph's storage, and the edits that keep its indexes true.

#ifndef GRAFT_IR_GRAPH_IMPL_H_
#define GRAFT_IR_GRAPH_IMPL_H_

#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/strings/string_view.h"
#include "graft/ir/graph.h"

namespace graft {

class Graph::Impl {
 public:
  explicit Impl(const SchemaRegistry& schemas) : schemas(schemas) {}

  // A node that is in the target index, and in no block yet.
  Node* NewNode(NodeKind kind, absl::string_view target);
  Block* NewBlock(Graph* graph, Node* owner);
  void AddResult(Node* node, absl::string_view name, Type type);
  // Takes `node` and its blocks out of every index, and empties them.
  void Dismantle(Node* node);

  // The node list of a block, and the order along it.
  static void Attach(Node* node, Node* before);
  static void Detach(Node* node);

  // Uses: Unlink() a node before changing its arguments, and Link() it after.
  static void Link(Node* node);
  static void Unlink(Node* node);
  static void Redirect(Use use, Value* to);

  void Notify(void (Listener::*event)(Node*), Node* node) const;
  void NotifyWithBlocks(void (Listener::*event)(Node*), Node* node) const;

  const SchemaRegistry& schemas;
  // Deques, so that addresses are stable. The first block is the body.
  std::deque<Node> nodes;
  std::deque<Value> values;
  std::deque<Block> blocks;
  size_t num_nodes = 0;
  absl::node_hash_map<std::string, std::vector<Node*>> by_target;
  absl::flat_hash_map<absl::string_view, Value*> by_name;
  absl::flat_hash_set<std::string> attribute_names;
  // The last number that made each name unique, so that none is tried twice.
  absl::flat_hash_map<std::string, size_t> value_suffixes;
  absl::flat_hash_map<std::string, size_t> attribute_suffixes;
  std::vector<Listener*> listeners;

 private:
  static void LinkArgument(Node* node, Argument& argument);
  static void DropUse(Node* node, size_t operand);
  static void SpreadOrderAfter(Node* node);
};

// `hint`, or the first "`hint`_N" that `taken` lacks.
template <typename Names>
std::string UniqueName(absl::string_view hint, const Names& taken,
                       absl::flat_hash_map<std::string, size_t>& suffixes) {
  std::string name(hint);
  if (!taken.contains(name)) return name;
  size_t& suffix = suffixes[hint];
  do {
    name.resize(hint.size());
    name.append("_").append(std::to_string(++suffix));
  } while (taken.contains(name));
  return name;
}

}  // namespace graft

#endif  // GRAFT_IR_GRAPH_IMPL_H_
