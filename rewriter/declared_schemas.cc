#include "graft/rewriter/declared_schemas.h"

#include <optional>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "graft/ir/abridge.h"
#include "graft/ir/graph.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"

namespace graft {
namespace {

absl::Status Invalid(const Schema& schema, absl::string_view problem) {
  return absl::InvalidArgumentError(
      Abridged(absl::StrCat("the operator ", schema.target, " ", problem)));
}

bool IsIdentifier(absl::string_view name) {
  return !name.empty() && !absl::ascii_isdigit(name.front()) &&
         absl::c_all_of(
             name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

absl::Status CheckNames(const Schema& schema) {
  const std::vector<absl::string_view> parts =
      absl::StrSplit(schema.target, '.');
  if (parts.size() != 3 || !absl::c_all_of(parts, IsIdentifier)) {
    return Invalid(schema, "needs a name like acme::relu or acme::relu.fast");
  }
  for (const absl::string_view reserved :
       {"aten", "higher_order", "math", "operator", "prim", "torch"}) {
    if (parts.front() == reserved) {
      return Invalid(schema, "is in a namespace of PyTorch's; use your own");
    }
  }
  for (size_t i = 0; i < schema.parameters.size(); ++i) {
    const std::string& name = schema.parameters[i].name;
    if (!IsIdentifier(name) || schema.IndexOf(name) != i) {
      return Invalid(schema, "needs a name of its own for each parameter");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckResultsLike(const Schema& schema, absl::string_view text,
                              const SchemaRegistry& schemas) {
  if (text.empty()) return absl::OkStatus();
  const absl::StatusOr<Graph> graph = ParseGraph(text, schemas);
  if (!graph.ok()) {
    return Invalid(schema, absl::StrCat("has a bad graph for its results: ",
                                        graph.status().message()));
  }
  if (graph->inputs().size() == schema.parameters.size() &&
      graph->outputs().size() == schema.results.size()) {
    return absl::OkStatus();
  }
  return Invalid(
      schema,
      absl::StrCat("has ", schema.parameters.size(), " parameters and ",
                   schema.results.size(),
                   " results, but the graph for its result types has ",
                   graph->inputs().size(), " and ", graph->outputs().size()));
}

// The dispatcher prints a SymInt as an int.
std::string PlainType(const Schema::Slot& slot) {
  return absl::StrReplaceAll(slot.type, {{"SymInt", "int"}});
}

bool SameResult(const Schema::Slot& a, const Schema::Slot& b) {
  return PlainType(a) == PlainType(b) && a.written == b.written &&
         a.alias_sets.size() == b.alias_sets.size();
}

bool SameParameter(const Schema::Slot& a, const Schema::Slot& b) {
  return SameResult(a, b) && a.name == b.name &&
         a.default_value == b.default_value;
}

}  // namespace

const Schema* DeclaredSchemas::Find(absl::string_view target) const {
  if (const Schema* schema = base_.Find(target)) return schema;
  const std::scoped_lock lock(mutex_);
  const auto entry = entries_.find(target);
  return entry == entries_.end() ? nullptr : &entry->second.schema;
}

absl::Status DeclaredSchemas::Declare(
    const OperatorDeclaration& declaration) const {
  ABSL_ASSIGN_OR_RETURN(const Schema schema, ParseSchema(declaration.schema));
  ABSL_RETURN_IF_ERROR(CheckNames(schema));
  ABSL_RETURN_IF_ERROR(
      CheckResultsLike(schema, declaration.results_like, *this));
  const Schema* loaded = base_.Find(schema.target);
  if (loaded != nullptr && !SameSignature(*loaded, schema)) {
    return Invalid(schema, absl::StrCat("is declared as ", declaration.schema,
                                        ", but its library has another "
                                        "signature for it"));
  }
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_.try_emplace(schema.target, Entry{schema, declaration})
                     .first->second;
  if (!SameSignature(entry.schema, schema)) {
    return Invalid(schema,
                   "is already declared as " + entry.declaration.schema);
  }
  if (!declaration.results_like.empty()) {
    entry.declaration.results_like = declaration.results_like;
  }
  return absl::OkStatus();
}

std::optional<OperatorDeclaration> DeclaredSchemas::FindDeclaration(
    absl::string_view target) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = entries_.find(target);
  if (entry == entries_.end()) return std::nullopt;
  return entry->second.declaration;
}

std::optional<OperatorDeclaration> DeclarationOf(const Node& node) {
  if (node.schema() == nullptr || node.target().starts_with("aten.")) {
    return std::nullopt;
  }
  const auto* schemas =
      dynamic_cast<const DeclaredSchemas*>(&node.parent()->graph().schemas());
  if (schemas == nullptr) return std::nullopt;
  return schemas->FindDeclaration(node.target());
}

bool SameSignature(const Schema& a, const Schema& b) {
  return a.variadic == b.variadic &&
         absl::c_equal(a.parameters, b.parameters, SameParameter) &&
         absl::c_equal(a.results, b.results, SameResult);
}

}  // namespace graft
