#ifndef GRAFT_MATCHER_MATCH_H_
#define GRAFT_MATCHER_MATCH_H_

#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/argument.h"
#include "graft/ir/node.h"
#include "graft/matcher/pattern.h"

namespace graft {

// One occurrence of a pattern. It describes the graph as it was when searched.
class Match {
 public:
  const Pattern& pattern() const { return pattern_; }
  // Which of the patterns that were sought together this is.
  size_t pattern_index() const { return pattern_index_; }

  // How many siblings, list elements or runs the pattern's `many` inputs stand
  // for. 1 if it has none.
  size_t count() const { return count_; }

  // What `capture` is bound to; None if the pattern has no such name. One that
  // depends on `many` is bound to a list of count() elements.
  const Argument& operator[](absl::string_view capture) const;
  // The captured value and the node that makes it; null for a literal or list.
  Value* value(absl::string_view capture) const;
  Node* node(absl::string_view capture) const;
  // False if the call that makes `capture` is optional and absent, or belongs
  // to an alternative that was not taken.
  bool IsPresent(absl::string_view capture, size_t element = 0) const;
  // The node for each key of the pattern's dictionary that is bound to a value.
  std::map<std::string, Node*> named_nodes() const;

  // What a value, or a node other than an input, of the pattern stands for.
  const Argument& BindingOf(const Value& pattern_value) const;
  // The same for one element, if the value depends on `many`.
  const Argument& BindingOf(const Value& pattern_value, size_t element) const;
  // Null if it is absent; the last of a repeated call.
  Node* NodeOf(const Node& pattern_node, size_t element = 0) const;

  // One for each input, and for each output, of the pattern. An output that
  // depends on `many` is there once for each element.
  std::vector<Argument> inputs() const;
  std::vector<Value*> outputs() const;
  // The matched calls and attributes, in program order. The calls are all in
  // one block.
  absl::Span<Node* const> nodes() const { return nodes_; }
  bool Contains(const Node& node) const;
  // The node that the search started from: the pattern's first final result.
  Node* root() const { return root_; }
  // The name for reports: that of the first matched call.
  std::string label() const;

 private:
  friend class Search;

  Match(Pattern pattern, size_t pattern_index, Node* root, size_t count)
      : pattern_(std::move(pattern)),
        pattern_index_(pattern_index),
        root_(root),
        count_(count) {}

  Pattern pattern_;
  size_t pattern_index_;
  Node* root_;
  size_t count_;
  std::vector<Argument> bindings_;  // By the id of the pattern's value.
  std::vector<Node*> partners_;     // By element, then the pattern's node.
  std::vector<Node*> nodes_;
};

}  // namespace graft

#endif  // GRAFT_MATCHER_MATCH_H_
