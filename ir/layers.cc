#include "graft/ir/layers.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace graft {
namespace {

bool IsCall(const Node& node) {
  return node.kind() == NodeKind::kCallFunction ||
         node.kind() == NodeKind::kCallMethod ||
         node.kind() == NodeKind::kCallModule;
}

// "add" for aten.add_.Tensor, "and" for aten.__and__.Tensor.
absl::string_view OperatorName(const Node& node) {
  absl::string_view name = node.op().substr(node.op().rfind('.') + 1);
  while (name.size() > 1 &&
         (absl::ConsumePrefix(&name, "_") || absl::ConsumeSuffix(&name, "_"))) {
  }
  return name;
}

struct Module {
  // The principal call reads the most attributes; of equals, it is the last.
  void Consider(const Node& call) {
    const auto count =
        std::ranges::count_if(call.operands(), [](Value* operand) {
          return operand->node()->kind() == NodeKind::kGetAttr;
        });
    if (call.results().empty() || count < attributes) return;
    attributes = count;
    principal = call.target();
  }

  absl::string_view principal;
  std::ptrdiff_t attributes = 0;
  bool has_submodules = false;
};

}  // namespace

void NameLayers(Graph& graph,
                absl::FunctionRef<std::string(const Node&)> module_path) {
  std::vector<std::pair<Node*, std::string>> calls;
  absl::flat_hash_map<std::string, Module> modules;
  absl::flat_hash_set<std::string> taken;
  for (Node* node : graph.AllNodes()) {
    taken.insert(node->layers().begin(), node->layers().end());
    if (!IsCall(*node) || !node->layers().empty()) continue;
    const std::string& path =
        calls.emplace_back(node, module_path(*node)).second;
    modules[path].Consider(*node);
    for (size_t dot = path.find('.'); dot != std::string::npos;
         dot = path.find('.', dot + 1)) {
      modules[path.substr(0, dot)].has_submodules = true;
    }
  }

  absl::flat_hash_map<std::string, int> recurrences;
  for (const auto& [node, path] : calls) {
    const Module& module = modules[path];
    std::string base = path;
    if (path.empty() || module.has_submodules ||
        module.principal != node->target()) {
      absl::StrAppend(&base, path.empty() ? "" : ".", OperatorName(*node));
    }
    std::string name = base;
    while (!taken.insert(name).second) {
      name = absl::StrCat(base, "@", ++recurrences[base]);
    }
    node->set_layers({std::move(name)});
  }
}

bool SelectsLayer(absl::string_view selector, absl::string_view layer) {
  return !selector.empty() && absl::ConsumePrefix(&layer, selector) &&
         (layer.empty() || layer.front() == '.' || layer.front() == '@');
}

std::vector<std::string> MergedLayers(absl::Span<const Node* const> nodes) {
  std::vector<std::string> layers;
  absl::flat_hash_set<absl::string_view> seen;
  for (const Node* node : nodes) {
    for (const std::string& layer : node->layers()) {
      if (seen.insert(layer).second) layers.push_back(layer);
    }
  }
  return layers;
}

}  // namespace graft
