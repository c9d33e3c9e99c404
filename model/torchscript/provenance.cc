#include "graft/model/torchscript/provenance.h"

#include <memory>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace graft {
namespace {

constexpr char kScopePrefix[] = "graft_module::";

// The text is the operator, then escaped fields that start like this.
constexpr char kLayer[] = "layer ";
constexpr char kKey[] = "key ";
constexpr char kValue[] = "value ";

void AppendField(std::string& text, absl::string_view tag,
                 absl::string_view content) {
  absl::StrAppend(&text, "\t", tag, absl::CEscape(content));
}

}  // namespace

jit::ScopePtr ModuleScope(absl::string_view path) {
  return c10::make_intrusive<jit::Scope>()->push(
      c10::Symbol::fromQualString(absl::StrCat(kScopePrefix, path)));
}

std::string ModulePathOf(jit::Node& node) {
  if (!node.scope() || node.scope()->isBlank()) return "";
  absl::string_view name = node.scope()->name().toQualString();
  return absl::ConsumePrefix(&name, kScopePrefix) ? std::string(name) : "";
}

void WriteProvenance(const Node& from, jit::Node& to) {
  std::string text = to.kind().toQualString();
  for (const std::string& layer : from.layers()) {
    AppendField(text, kLayer, layer);
  }
  for (const auto& [key, value] : from.metadata()) {
    AppendField(text, kKey, key);
    AppendField(text, kValue, value);
  }
  const jit::SourceRange range(
      std::make_shared<jit::Source>(text, kProvenanceFile), 0, text.size());
  to.setSourceRange(range);
  // In saved code, a call starts with the name of its function.
  if (to.kind() == c10::prim::CallFunction) {
    to.input(0)->node()->setSourceRange(range);
  }
}

Provenance ReadProvenance(const jit::Node& node) {
  const jit::SourceRange saved = node.sourceRange();
  const jit::SourceRange range =
      saved.findSourceRangeThatGenerated().value_or(saved);
  if (!range.source() || range.source()->filename() != kProvenanceFile)
    return {};
  const std::vector<std::string> fields =
      absl::StrSplit(range.source()->text_str().str(), '\t');
  // What the compiler adds on loading has the source text of a neighbour.
  if (fields[0] != node.kind().toQualString()) return {};

  Provenance provenance;
  std::string key;
  for (const std::string& escaped : fields) {
    std::string unescaped;
    if (!absl::CUnescape(escaped, &unescaped)) return {};
    absl::string_view field = unescaped;
    if (absl::ConsumePrefix(&field, kLayer)) {
      provenance.layers.emplace_back(field);
    } else if (absl::ConsumePrefix(&field, kKey)) {
      key = field;
    } else if (absl::ConsumePrefix(&field, kValue)) {
      provenance.metadata[key] = field;
    }
  }
  return provenance;
}

}  // namespace graft
