#include "graft/model/patterns/pattern_file.h"

#include <cstddef>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "graft/ir/abridge.h"
#include "graft/ir/dead_code.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/model_file.h"
#include "graft/model/pt2/pt2_file.h"
#include "graft/model/tensors/file_kind.h"
#include "graft/rewriter/rule_file.h"

namespace graft {
namespace {

enum class Part : uint8_t { kPattern, kReplacement };

bool IsGraphText(const std::string& source) {
  std::error_code ignored;
  return source.find_first_of("({") != std::string::npos &&
         absl::StrContains(source, "graph") &&
         !std::filesystem::exists(source, ignored);
}

std::string NameOf(const std::string& source, Part part) {
  if (!IsGraphText(source)) return source;
  return part == Part::kPattern ? "pattern" : "replacement";
}

template <typename T>
absl::StatusOr<T> From(absl::string_view name, absl::StatusOr<T> result) {
  if (!result.ok()) return InContext(name, result.status());
  return result;
}

// Export flattens the dictionary into the results.
void RestoreDictionary(const std::vector<std::string>& keys, Graph& graph) {
  std::vector<Argument> results(graph.outputs().begin(), graph.outputs().end());
  if (keys.empty() || keys.size() >= results.size()) return;
  const size_t first = results.size() - keys.size();
  std::vector<NamedArgument> names;
  for (size_t i = 0; i < keys.size(); ++i) {
    names.push_back({keys[i], results[first + i]});
  }
  results.resize(first);
  graph.SetResults(graph.body(), std::move(results), std::move(names));
}

// Leaves out what belongs to the example that the module was exported with.
void ForgetExample(Graph& graph) {
  for (Node* node : graph.AllNodes()) {
    const bool is_baked_in_input = node->kind() == NodeKind::kPlaceholder &&
                                   !node->args().empty() &&
                                   node->result()->uses().empty();
    if (is_baked_in_input || IsTypeAssertion(*node)) {
      graph.Erase(node);
    } else {
      node->metadata().clear();
    }
  }
  EliminateDeadCode(graph);
}

absl::StatusOr<Graph> LoadExported(const std::string& path) {
  // Loading TorchScript would run its code.
  ABSL_ASSIGN_OR_RETURN(const Bytes file, MapFile(path));
  ABSL_ASSIGN_OR_RETURN(const FileKind kind, From(path, IdentifyFile(file)));
  if (kind == FileKind::kTorchScript) {
    return absl::InvalidArgumentError(
        path + ": is TorchScript; save a pattern with torch.export.save");
  }
  if (kind == FileKind::kUnknown) {
    return absl::InvalidArgumentError(
        path + ": is neither a .pt2 nor graph text in UTF-8");
  }
  ABSL_ASSIGN_OR_RETURN(Model model, LoadModel(path));
  RestoreDictionary(TrailingOutputKeys(model), model.graph());
  ForgetExample(model.graph());
  return std::move(model.graph());
}

absl::StatusOr<Graph> LoadGraph(const std::string& source, Part part) {
  std::string text = source;
  if (!IsGraphText(source)) {
    absl::StatusOr<std::string> content = ReadFile(source);
    if (!content.ok()) return Abridged(content.status());
    text = *std::move(content);
    if (absl::StrContains(text, '\0')) return LoadExported(source);
  }
  return From(NameOf(source, part), ParseGraph(text, DispatcherSchemas()));
}

}  // namespace

absl::StatusOr<Pattern> LoadPattern(const std::string& source,
                                    PatternOptions options) {
  ABSL_ASSIGN_OR_RETURN(Graph graph, LoadGraph(source, Part::kPattern));
  return From(NameOf(source, Part::kPattern),
              Pattern::Create(std::move(graph), std::move(options)));
}

absl::StatusOr<Rule> LoadRule(const std::string& pattern,
                              const std::string& replacement,
                              PatternOptions options) {
  ABSL_ASSIGN_OR_RETURN(Pattern sought,
                        LoadPattern(pattern, std::move(options)));
  ABSL_ASSIGN_OR_RETURN(Graph graph,
                        LoadGraph(replacement, Part::kReplacement));
  const std::filesystem::path name = NameOf(pattern, Part::kPattern);
  return From(NameOf(replacement, Part::kReplacement),
              RuleFromGraphs(name.stem().string(), std::move(sought),
                             std::move(graph)));
}

absl::StatusOr<std::vector<Rule>> LoadRules(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  return From(path, ParseRules(text, DispatcherSchemas()));
}

}  // namespace graft
