#include "graft/matcher/match.h"

#include <map>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/no_destructor.h"
#include "graft/matcher/pattern_plan.h"

namespace graft {

const Argument& Match::operator[](absl::string_view capture) const {
  static const absl::NoDestructor<Argument> kNone;
  const Value* value = pattern_.Find(capture);
  return value == nullptr ? *kNone : BindingOf(*value);
}

Value* Match::value(absl::string_view capture) const {
  return (*this)[capture].value();
}

Node* Match::node(absl::string_view capture) const {
  const Value* captured = value(capture);
  return captured == nullptr ? nullptr : captured->node();
}

std::map<std::string, Node*> Match::named_nodes() const {
  std::map<std::string, Node*> nodes;
  for (const auto& [name, pattern_value] : pattern_.plan().dictionary) {
    if (const Value* captured = BindingOf(*pattern_value).value()) {
      nodes[name] = captured->node();
    }
  }
  return nodes;
}

const Argument& Match::BindingOf(const Value& pattern_value) const {
  return bindings_[pattern_value.id()];
}

Node* Match::NodeOf(const Node& pattern_node) const {
  return partners_[pattern_node.id()];
}

std::vector<Argument> Match::inputs() const {
  std::vector<Argument> inputs;
  for (const Value* input : pattern_.plan().inputs) {
    inputs.push_back(BindingOf(*input));
  }
  return inputs;
}

std::vector<Value*> Match::outputs() const {
  std::vector<Value*> outputs;
  for (const Argument& output : pattern_.graph().outputs()) {
    outputs.push_back(BindingOf(*output.value()).value());
  }
  return outputs;
}

bool Match::Contains(const Node& node) const {
  return absl::c_linear_search(nodes_, &node);
}

Node* Match::root() const { return NodeOf(*pattern_.plan().sinks.front()); }

std::string Match::label() const {
  for (const Node* node : nodes_) {
    if (node->kind() != NodeKind::kGetAttr) return node->label();
  }
  return root()->label();
}

}  // namespace graft
