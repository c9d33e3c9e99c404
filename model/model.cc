#include "graft/model/model.h"

#include <ATen/core/jit_type.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/effects.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/model/value_copier.h"

namespace graft {
namespace {

std::vector<Node*> Attributes(const Graph& graph) {
  std::vector<Node*> nodes = graph.AllNodes();
  std::erase_if(nodes, [](const Node* node) {
    return node->kind() != NodeKind::kGetAttr ||
           AttributeValue(*node->result()) == nullptr;
  });
  return nodes;
}

void AppendLeaves(const c10::IValue& value, Values& leaves) {
  if (value.isTuple()) {
    for (const c10::IValue& part : value.toTupleRef().elements())
      AppendLeaves(part, leaves);
  } else if (value.isList()) {
    for (const c10::IValue& part : value.toListRef())
      AppendLeaves(part, leaves);
  } else if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict())
      AppendLeaves(entry.value(), leaves);
  } else {
    leaves.push_back(value);
  }
}

}  // namespace

absl::string_view FormatName(Format format) {
  return format == Format::kExported ? "pt2" : "torchscript";
}

Model::Model(Graph graph) { methods_.push_back({"forward", std::move(graph)}); }

Model::Model(std::vector<Method> methods, std::shared_ptr<const Source> source)
    : methods_(std::move(methods)), source_(std::move(source)) {}

absl::StatusOr<Model> Model::Clone() const {
  return CatchExceptions([&]() -> absl::StatusOr<Model> {
    Model copy({}, source_);
    copy.sample_inputs_ = sample_inputs_;
    for (const Method& method : methods_) {
      copy.methods_.push_back({method.name, method.graph.Clone()});
    }
    const Values written = WrittenState(*this);
    if (written.empty()) return copy;
    ValueCopier copier;
    for (const c10::IValue& value : written) copier.MarkAllOf(value);
    for (Method& method : copy.methods_) {
      for (Node* node : Attributes(method.graph)) {
        const Type type = node->result()->type();
        method.graph.SetAttribute(
            node, {node->attribute().role,
                   MakePayload(copier.Copy(*AttributeValue(*node->result())))});
        node->result()->set_type(type);
      }
    }
    return copy;
  });
}

Format Model::format() const {
  return source_ == nullptr ? Format::kExported : source_->format();
}

absl::StatusOr<const Graph*> Model::FindMethod(absl::string_view name) const {
  if (methods_.empty())
    return absl::NotFoundError("the model has no method to call");
  if (name.empty()) return &graph();
  std::vector<absl::string_view> names;
  for (const Method& method : methods_) {
    if (method.name == name) return &method.graph;
    names.push_back(method.name);
  }
  return absl::NotFoundError(absl::StrCat("the model has no method '", name,
                                          "'; it has ",
                                          absl::StrJoin(names, ", ")));
}

Values WrittenState(const Model& model) {
  Values written;
  for (const Method& method : model.methods()) {
    const Effects effects(method.graph);
    for (const Node* node : Attributes(method.graph)) {
      if (effects.IsWritten(*node->result())) {
        written.push_back(*AttributeValue(*node->result()));
      }
    }
  }
  return written;
}

Values Flatten(absl::Span<const c10::IValue> values) {
  Values leaves;
  for (const c10::IValue& value : values) AppendLeaves(value, leaves);
  return leaves;
}

Values DeepCopy(absl::Span<const c10::IValue> values) {
  ValueCopier copier;
  for (const c10::IValue& value : values) copier.MarkAllOf(value);
  Values copies;
  for (const c10::IValue& value : values) copies.push_back(copier.Copy(value));
  return copies;
}

}  // namespace graft
