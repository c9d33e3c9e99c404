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

const Argument& Match::BindingOf(const Value& pattern_value,
                                 size_t element) const {
  const Argument& binding = BindingOf(pattern_value);
  return pattern_.plan().Varies(*pattern_value.node())
             ? (*binding.list())[element]
             : binding;
}

Node* Match::NodeOf(const Node& pattern_node, size_t element) const {
  const PatternPlan& plan = pattern_.plan();
  if (!plan.Varies(pattern_node)) element = 0;
  return partners_[element * plan.steps.size() + pattern_node.id()];
}

bool Match::IsPresent(absl::string_view capture, size_t element) const {
  const Value* value = pattern_.Find(capture);
  if (value == nullptr) return false;
  const Node& node = *value->node();
  if (pattern_.plan().Varies(node) && element >= count_) return false;
  if (node.kind() == NodeKind::kPlaceholder ||
      pattern_.plan().StepOf(node).either) {
    return !BindingOf(*value, element).is_none();
  }
  return NodeOf(node, element) != nullptr;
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
    const Value& value = *output.value();
    const size_t count = pattern_.plan().Varies(*value.node()) ? count_ : 1;
    for (size_t element = 0; element < count; ++element) {
      outputs.push_back(BindingOf(value, element).value());
    }
  }
  return outputs;
}

bool Match::Contains(const Node& node) const {
  return absl::c_linear_search(nodes_, &node);
}

std::string Match::label() const {
  for (const Node* node : nodes_) {
    if (node->kind() != NodeKind::kGetAttr) return node->label();
  }
  return root()->label();
}

}  // namespace graft
