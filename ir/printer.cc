#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/lexer.h"
#include "graft/ir/text.h"

namespace graft {
namespace {

std::string Declaration(const Value& value, const PrintOptions& options) {
  std::string text = ValueToken(value.name());
  if (options.types && value.type() != Type()) {
    absl::StrAppend(&text, ": ", value.type().ToString());
  }
  return text;
}

std::string Annotations(const Node& node, const PrintOptions& options) {
  std::string text;
  if (options.layers) {
    for (const std::string& layer : node.layers()) {
      absl::StrAppend(&text, " @", Quote(layer));
    }
  }
  if (options.metadata) {
    for (const auto& [key, value] : node.metadata()) {
      absl::StrAppend(&text, " !", Quote(key), "=", Quote(value));
    }
  }
  return text;
}

std::string Arguments(const Node& node) {
  const Schema* schema = node.schema();
  const bool declared = schema != nullptr && !schema->variadic;
  std::vector<std::string> items;
  bool by_name = false;
  for (size_t i = 0; i < node.args().size(); ++i) {
    const Argument& argument = node.arg(i);
    if (declared) {
      const Schema::Slot& parameter = schema->parameters[i];
      const bool omitted = parameter.default_value == argument;
      // A bare optional literal would not say what it is for.
      by_name |= omitted || parameter.keyword_only ||
                 (parameter.default_value && argument.is_literal());
      if (omitted) continue;
    }
    items.push_back(by_name
                        ? absl::StrCat(WordOrQuoted(schema->parameters[i].name),
                                       "=", argument.ToString())
                        : argument.ToString());
  }
  for (const auto& [name, argument] : node.kwargs()) {
    items.push_back(absl::StrCat(WordOrQuoted(name), "=", argument.ToString()));
  }
  return absl::StrCat("(", absl::StrJoin(items, ", "), ")");
}

std::string Return(const Node& output) {
  std::vector<std::string> items;
  for (const Argument& result : output.args())
    items.push_back(result.ToString());
  std::vector<std::string> names;
  for (const auto& [name, argument] : output.kwargs()) {
    names.push_back(absl::StrCat(Quote(name), ": ", argument.ToString()));
  }
  if (!names.empty()) {
    items.push_back(absl::StrCat("{", absl::StrJoin(names, ", "), "}"));
  }
  return absl::StrCat("return", items.empty() ? "" : " ",
                      absl::StrJoin(items, ", "));
}

// The shortest spelling that the parser takes for the node's target.
std::string FunctionName(const Node& node) {
  const std::string& target = node.target();
  const SchemaRegistry& schemas = node.parent()->graph().schemas();
  if (ResolveTarget(node.op(), schemas) == target &&
      node.op().find('.') != absl::string_view::npos &&
      WordOrQuoted(node.op()) == node.op()) {
    return std::string(node.op());
  }
  if (ResolveTarget(target, schemas) == target &&
      target.find('.') != std::string::npos && WordOrQuoted(target) == target) {
    return target;
  }
  return absl::StrCat("call_function ", Quote(target));
}

std::string Operation(const Node& node) {
  const std::string target = Quote(node.target());
  switch (node.kind()) {
    case NodeKind::kGetAttr: {
      constexpr const char* kRoles[] = {"", "buffer ", "constant "};
      return absl::StrCat(
          "get_attr ", kRoles[static_cast<int>(node.attribute().role)], target);
    }
    case NodeKind::kCallMethod:
      return absl::StrCat("call_method ", target, Arguments(node));
    case NodeKind::kCallModule: {
      std::vector<std::string> classes;
      for (const std::string& name : node.ancestry())
        classes.push_back(Quote(name));
      return absl::StrCat("call_module ", target, classes.empty() ? "" : " : ",
                          absl::StrJoin(classes, ", "), Arguments(node));
    }
    default:
      return absl::StrCat(FunctionName(node), Arguments(node));
  }
}

std::string Parameters(const Block& block, const PrintOptions& options) {
  std::vector<std::string> items;
  for (const Value* parameter : block.parameters()) {
    items.push_back(PrintNode(*parameter->node(), options));
  }
  return absl::StrCat("(", absl::StrJoin(items, ", "), ")");
}

// The lines of `block` and its closing brace.
void AppendStatements(const Block& block, const PrintOptions& options,
                      std::string& text) {
  const std::string indent(2 * static_cast<size_t>(block.depth()), ' ');
  for (const Node* node : block) {
    if (node->kind() == NodeKind::kPlaceholder) continue;
    absl::StrAppend(&text, indent, "  ", PrintNode(*node, options));
    for (const Block* nested : node->blocks()) {
      const bool parameters = nested->first()->kind() == NodeKind::kPlaceholder;
      absl::StrAppend(&text, " {",
                      parameters ? " " + Parameters(*nested, options) : "",
                      "\n");
      AppendStatements(*nested, options, text);
    }
    text += '\n';
  }
  absl::StrAppend(&text, indent, "}");
}

}  // namespace

std::string PrintNode(const Node& node, const PrintOptions& options) {
  if (node.kind() == NodeKind::kOutput) return Return(node);
  std::vector<std::string> results;
  for (const Value* result : node.results()) {
    results.push_back(Declaration(*result, options));
  }
  std::string text = absl::StrJoin(results, ", ");
  if (node.kind() != NodeKind::kPlaceholder) {
    absl::StrAppend(&text, text.empty() ? "" : " = ", Operation(node));
  } else if (!node.args().empty()) {
    absl::StrAppend(&text, " = ", node.args().front().ToString());
  }
  return text + Annotations(node, options);
}

std::string PrintGraph(const Graph& graph, const PrintOptions& options) {
  std::string text =
      absl::StrCat("graph", Parameters(graph.body(), options), " {\n");
  AppendStatements(graph.body(), options, text);
  return text + "\n";
}

}  // namespace graft
