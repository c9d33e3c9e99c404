#include "graft/rewriter/mode_leftovers.h"

#include <cstdint>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/effects.h"
#include "graft/rewriter/mode_evidence.h"
#include "graft/rewriter/mode_operators.h"

namespace graft {
namespace {

struct Leftover {
  Node* node;
  absl::string_view rule;
  std::string deed;  // "writes the buffer 'u'".
  bool is_typical_of_training;
};

bool IsOpenToDoubt(const Node& node) {
  return FindModalOperator(node) == nullptr && !IsScripted(node) &&
         RecordedBinding(node) != Binding::kFixed;
}

// Stochastic depth, and dropout that is written out by hand.
bool DrawsMask(const Node& node) {
  const absl::string_view module = ModuleClassOf(node);
  const absl::string_view name = module.substr(module.rfind('.') + 1);
  return absl::StartsWith(node.op(), "aten.bernoulli") ||
         absl::StrContains(name, "Drop") ||
         absl::StrContains(name, "StochasticDepth");
}

// Those whose numbers reach a result or an effect, last first.
void AddDraws(const Graph& graph, std::vector<Leftover>& leftovers) {
  std::vector<bool> needed(graph.node_id_limit());
  const auto is_read = [&](const Value* result) {
    return absl::c_any_of(
        result->uses(), [&](const Use& use) { return needed[use.user->id()]; });
  };
  for (std::vector<Node*> nodes = graph.AllNodes(); !nodes.empty();
       nodes.pop_back()) {
    Node& node = *nodes.back();
    const NodeEffects effects = EffectsOf(node);
    needed[node.id()] = node.kind() == NodeKind::kOutput ||
                        !node.blocks().empty() || !effects.writes.empty() ||
                        effects.observable || effects.barrier ||
                        absl::c_any_of(node.results(), is_read);
    if (effects.random && needed[node.id()] && IsOpenToDoubt(node)) {
      leftovers.push_back(
          {&node, "random",
           absl::StrCat(node.op(), " still draws random numbers"),
           DrawsMask(node)});
    }
  }
}

// The normalizations have been dealt with, and PyTorch's observers are switched
// by buffers of their own.
class StateOfNoMode {
 public:
  explicit StateOfNoMode(const Graph& graph) {
    for (const Node* node : graph.AllNodes()) {
      if (FindModalOperator(*node) == nullptr) continue;
      names_.insert({StatisticsOf(*node, "running_mean"),
                     StatisticsOf(*node, "running_var"), CounterOf(*node)});
    }
  }

  bool contains(absl::string_view name) const {
    return names_.contains(name) ||
           absl::StrContains(name, "activation_post_process") ||
           absl::StrContains(name, "fake_quant");
  }

 private:
  absl::flat_hash_set<std::string> names_;
};

// Empty if `written` is no attribute, nor a view of one.
std::string AttributeBehind(const Value& written, const Effects& effects) {
  if (!effects.MayAliasAttribute(written)) return "";
  for (const Value* alias : effects.Aliases(written)) {
    if (alias->node()->kind() == NodeKind::kGetAttr) {
      return alias->node()->target();
    }
  }
  return "";
}

void AddWrites(const Graph& graph, std::vector<Leftover>& leftovers) {
  constexpr uint8_t kInputs = 1;
  constexpr uint8_t kParameters = 2;
  const Effects effects(graph);
  const StateOfNoMode exempt(graph);
  std::vector<uint8_t> sources(graph.value_id_limit());
  for (Node* node : graph.AllNodes()) {
    uint8_t from = 0;
    if (node->kind() == NodeKind::kPlaceholder || !node->blocks().empty()) {
      from = kInputs;
    } else if (node->kind() == NodeKind::kGetAttr &&
               node->attribute().role == Attribute::Role::kParameter) {
      from = kParameters;
    }
    for (const Value* operand : node->operands()) {
      from |= sources[operand->id()];
    }
    for (const Value* result : node->results()) sources[result->id()] = from;
    const NodeEffects own = EffectsOf(*node);
    for (const Value* written : own.writes) {
      sources[written->id()] |= from;
      if (own.barrier || !IsOpenToDoubt(*node)) continue;
      const std::string name = AttributeBehind(*written, effects);
      if (name.empty() || exempt.contains(name)) continue;
      // State that is learnt from the parameters alone is a step of training,
      // such as the power iteration of a spectral norm.
      leftovers.push_back({node, "state",
                           absl::StrCat("every call still writes '", name, "'"),
                           from == kParameters});
    }
  }
}

std::vector<Leftover> FindLeftovers(const Graph& graph) {
  std::vector<Leftover> leftovers;
  AddDraws(graph, leftovers);
  absl::c_reverse(leftovers);
  AddWrites(graph, leftovers);
  return leftovers;
}

}  // namespace

void KeepLeftovers(const Graph& graph) {
  for (const Leftover& leftover : FindLeftovers(graph)) {
    RecordBinding(Binding::kFixed, *leftover.node);
  }
}

absl::Status CheckLeftovers(const Graph& graph, std::optional<Mode> shown,
                            ModeReport& report) {
  if (shown == Mode::kEval) return absl::OkStatus();
  absl::flat_hash_set<absl::string_view> warned;
  for (const auto& [node, rule, deed, is_typical_of_training] :
       FindLeftovers(graph)) {
    if (shown == Mode::kTrain || is_typical_of_training) {
      return absl::FailedPreconditionError(absl::StrCat(
          "layer ", node->label(), ": ", deed, ", and the model ",
          shown.has_value() ? "was" : "seems to have been",
          " saved in train mode, which cannot be undone here; call .eval() on "
          "the module and export it in eval mode. If eval mode does this too, "
          "say so with `graft mode eval --keep ",
          node->label(), "`"));
    }
    if (!warned.insert(rule).second) continue;
    report.warnings.push_back(
        {std::string(rule), node->label(),
         absl::StrCat(deed,
                      ", as when the model was saved; the file does not show "
                      "which mode that was in")});
  }
  return absl::OkStatus();
}

}  // namespace graft
