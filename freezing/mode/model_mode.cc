#include "graft/freezing/mode/model_mode.h"

#include <torch/csrc/jit/api/module.h>

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/torchscript/script_module.h"
#include "graft/rewriter/mode_operators.h"

namespace graft {
namespace {

// Scripted code asks its module for the mode. Exported, traced and frozen code
// has the answer written in.
bool AsksForMode(const Method& method) {
  return absl::c_any_of(method.graph.AllNodes(), [](const Node* node) {
    return node->kind() == NodeKind::kGetAttr &&
           (node->target() == "training" ||
            absl::EndsWith(node->target(), ".training"));
  });
}

// In scripted code, a mode that is written in is meant to stay, unless it comes
// from a traced submodule.
void WarnOfFixedModes(Mode mode, const Graph& graph, ModeReport& report) {
  for (const Node* node : graph.AllNodes()) {
    const std::optional<Mode> fixed = ModeOf(*node);
    if (!fixed.has_value() || fixed == mode) continue;
    const absl::string_view rule = FindModalOperator(*node)->rule;
    if (rule == kAttentionRule && fixed == Mode::kEval) continue;
    report.warnings.push_back(
        {std::string(rule), node->label(),
         "its code fixes the other mode, whatever the module's is; if it was "
         "traced, script it instead"});
  }
}

// The graph of a TorchScript method holds only the attributes that it reads,
// and eval mode reads no counter.
absl::Status AddCounters(const Model& model, Graph& graph) {
  ABSL_ASSIGN_OR_RETURN(const torch::jit::Module module,
                        ModuleFromModel(model, Storage::kShare));
  for (const auto& [name, buffer] : module.named_buffers()) {
    if (!absl::EndsWith(name, kCounterName) ||
        !graph.NodesWithTarget(name).empty()) {
      continue;
    }
    ABSL_RETURN_IF_ERROR(
        graph
            .Insert(graph.body().output(),
                    {.kind = NodeKind::kGetAttr,
                     .target = name,
                     .attribute = {Attribute::Role::kBuffer,
                                   MakePayload(buffer.clone())}})
            .status());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Graph>> SwitchedGraphs(Mode mode, const Model& model,
                                                  ModeReport& report) {
  std::vector<Graph> graphs;
  for (const Method& method : model.methods()) {
    graphs.push_back(method.graph.Clone());
    if (mode == Mode::kTrain && model.format() == Format::kTorchScript) {
      ABSL_RETURN_IF_ERROR(AddCounters(model, graphs.back()));
    }
    ABSL_ASSIGN_OR_RETURN(const ModeReport part, SetMode(mode, graphs.back()));
    for (const auto& [rule, calls] : part.switched) {
      report.switched[rule] += calls;
    }
    for (const Refusal& warning : part.warnings) {
      if (!absl::c_linear_search(report.warnings, warning)) {
        report.warnings.push_back(warning);
      }
    }
  }
  return graphs;
}

void Exchange(std::vector<Graph>& graphs, Model& model) {
  for (size_t i = 0; i < graphs.size(); ++i) {
    std::swap(graphs[i], model.methods()[i].graph);
  }
}

}  // namespace

absl::StatusOr<ModeReport> SetMode(Mode mode, Model& model) {
  const bool is_script = model.format() == Format::kTorchScript;
  ModeReport report;
  std::vector<Graph> graphs;
  if (is_script && absl::c_any_of(model.methods(), AsksForMode)) {
    for (const Method& method : model.methods()) {
      WarnOfFixedModes(mode, method.graph, report);
    }
  } else {
    ABSL_ASSIGN_OR_RETURN(graphs, SwitchedGraphs(mode, model, report));
  }
  Exchange(graphs, model);
  if (!is_script) return report;
  const absl::StatusOr<int> flags =
      SetScriptTraining(model, mode == Mode::kTrain);
  if (!flags.ok()) {
    Exchange(graphs, model);
    return flags.status();
  }
  if (*flags > 0) report.switched["training_attribute"] = *flags;
  return report;
}

}  // namespace graft
