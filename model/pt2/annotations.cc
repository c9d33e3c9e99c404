#include "graft/model/pt2/annotations.h"

#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "graft/ir/status.h"

namespace graft::pt2 {
namespace {

constexpr absl::string_view kCustomKey = "custom";
constexpr absl::string_view kOwnKey = "graft";

bool IsPyTorchKey(absl::string_view key, absl::string_view value) {
  if (key == kCustomKey) {
    const absl::StatusOr<Json> custom = ParseJson(value);
    return custom.ok() && custom->is_object() && !custom->contains(kOwnKey);
  }
  return key == kModuleStackKey || key == "stack_trace" || key == "torch_fn" ||
         key == "source_fn_stack";
}

// `File "/home/me/net.py", line 3` becomes `File "net.py", line 3`.
std::string WithoutFolders(absl::string_view trace) {
  constexpr absl::string_view kOpening = "File \"";
  std::string result;
  for (size_t found = trace.find(kOpening); found != absl::string_view::npos;
       found = trace.find(kOpening)) {
    result.append(trace.substr(0, found + kOpening.size()));
    trace.remove_prefix(found + kOpening.size());
    const absl::string_view path = trace.substr(0, trace.find('"'));
    trace.remove_prefix(path.find_last_of("/\\") + 1);
  }
  return result.append(trace);
}

}  // namespace

absl::StatusOr<Json> TakeAnnotations(Json& metadata) {
  const Json* text = OptionalField(metadata, kCustomKey);
  if (text == nullptr || Text(*text).empty()) return Json::object();
  ABSL_ASSIGN_OR_RETURN(Json custom, ParseJson(Text(*text)));
  if (!custom.contains(kOwnKey)) return Json::object();
  Json annotations = std::move(custom[kOwnKey]);
  custom.erase(kOwnKey);
  if (custom.empty()) {
    metadata.erase(kCustomKey);
  } else {
    metadata[kCustomKey] = DumpJson(custom);
  }
  return annotations;
}

void PutAnnotations(Json annotations, Json& metadata) {
  Json custom = Json::object();
  if (const Json* text = OptionalField(metadata, kCustomKey)) {
    absl::StatusOr<Json> parsed = ParseJson(Text(*text));
    if (parsed.ok() && parsed->is_object()) custom = *std::move(parsed);
  }
  custom[kOwnKey] = std::move(annotations);
  metadata[kCustomKey] = DumpJson(custom);
}

absl::Status ReadMetadata(Json metadata, NodeSpec& spec) {
  ABSL_ASSIGN_OR_RETURN(const Json annotations, TakeAnnotations(metadata));
  for (const auto& [key, value] : Members(metadata)) {
    // This names nodes of graphs that are gone, by their addresses.
    if (key == "from_node") continue;
    spec.metadata[key] =
        key == "stack_trace" ? WithoutFolders(Text(value)) : Text(value);
  }
  if (const Json* layers = OptionalField(annotations, "layers")) {
    for (const Json& layer : Items(*layers)) spec.layers.push_back(Text(layer));
  }
  if (const Json* others = OptionalField(annotations, "metadata")) {
    for (const auto& [key, value] : Members(*others)) {
      spec.metadata[key] = Text(value);
    }
  }
  return absl::OkStatus();
}

Json WriteMetadata(const Node& node) {
  Json metadata = Json::object();
  Json annotations = Json::object();
  for (const auto& [key, value] : node.metadata()) {
    (IsPyTorchKey(key, value) ? metadata : annotations["metadata"])[key] =
        value;
  }
  for (const std::string& layer : node.layers()) {
    annotations["layers"].push_back(layer);
  }
  if (!annotations.empty()) PutAnnotations(std::move(annotations), metadata);
  return metadata;
}

std::string ModulePath(const Node& node) {
  const auto found = node.metadata().find(kModuleStackKey);
  if (found == node.metadata().end()) return "";
  // Entries are "key,path,class", between semicolons. A comma in brackets
  // belongs to its field.
  absl::string_view entry = found->second;
  entry.remove_prefix(entry.rfind(';') + 1);
  std::vector<size_t> commas;
  int depth = 0;
  for (size_t i = 0; i < entry.size(); ++i) {
    if (entry[i] == '(' || entry[i] == '[') ++depth;
    if (entry[i] == ')' || entry[i] == ']') --depth;
    if (entry[i] == ',' && depth == 0) commas.push_back(i);
  }
  if (commas.size() != 2) return "";
  const absl::string_view path =
      entry.substr(commas[0] + 1, commas[1] - commas[0] - 1);
  // PyTorch marks the nodes that it adds itself in this way.
  if (absl::StartsWith(path, "_empty_nn_module_stack")) return "";
  constexpr size_t kLongestPath = 1000;
  return std::string(path.substr(0, kLongestPath));
}

}  // namespace graft::pt2
