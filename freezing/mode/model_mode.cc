#include "graft/freezing/mode/model_mode.h"

#include <torch/csrc/jit/api/module.h>

#include <cstddef>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "graft/ir/layers.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/torchscript/script_module.h"
#include "graft/rewriter/mode_operators.h"

namespace graft {
namespace {

bool IsModeFlag(const Node* node) {
  return node->kind() == NodeKind::kGetAttr &&
         (node->target() == "training" ||
          absl::EndsWith(node->target(), ".training"));
}

// Scripted code asks its module for the mode. Exported, traced and frozen code
// has the answer written in.
bool AsksForMode(const Method& method) {
  return absl::c_any_of(method.graph.AllNodes(), IsModeFlag);
}

// Writes the present answer into the layers in `keep`, for good.
void AnswerForKeptLayers(absl::Span<const std::string> keep, Graph& graph) {
  const auto is_kept = [&](const Node& user) {
    return absl::c_any_of(keep, [&](const std::string& selector) {
      return SelectsLayer(selector, user.label());
    });
  };
  for (const Node* node : graph.AllNodes()) {
    if (!IsModeFlag(node)) continue;
    const c10::IValue* flag = AttributeValue(*node->result());
    if (flag == nullptr || !flag->isBool()) continue;
    graph.ReplaceUsesIf(node->result(), flag->toBool(), is_kept);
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

// A layer need be in one method only.
ModeOptions OptionsFor(const Method& method, const Model& model,
                       ModeOptions options) {
  std::erase_if(options.keep, [&](const std::string& selector) {
    const auto has_layer = [&](const Method& some) {
      return absl::c_any_of(some.graph.AllNodes(), [&](const Node* node) {
        return node->kind() == NodeKind::kCallFunction &&
               SelectsLayer(selector, node->label());
      });
    };
    return !has_layer(method) && absl::c_any_of(model.methods(), has_layer);
  });
  return options;
}

absl::StatusOr<std::vector<Graph>> SwitchedGraphs(Mode mode, const Model& model,
                                                  const ModeOptions& options,
                                                  ModeReport& report) {
  const bool lacks_counters = mode == Mode::kTrain &&
                              model.format() == Format::kTorchScript &&
                              absl::c_none_of(model.methods(), AsksForMode);
  std::vector<Graph> graphs;
  for (const Method& method : model.methods()) {
    graphs.push_back(method.graph.Clone());
    AnswerForKeptLayers(options.keep, graphs.back());
    if (lacks_counters) {
      ABSL_RETURN_IF_ERROR(AddCounters(model, graphs.back()));
    }
    ABSL_ASSIGN_OR_RETURN(
        const ModeReport part,
        SetMode(mode, graphs.back(), OptionsFor(method, model, options)));
    absl::c_copy(part.assumed, std::back_inserter(report.assumed));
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

absl::StatusOr<ModeReport> SetMode(Mode mode, Model& model,
                                   const ModeOptions& options) {
  ModeReport report;
  ABSL_ASSIGN_OR_RETURN(std::vector<Graph> graphs,
                        SwitchedGraphs(mode, model, options, report));
  Exchange(graphs, model);
  if (model.format() != Format::kTorchScript) return report;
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
