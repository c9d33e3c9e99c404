#include "graft/rewriter/blueprint.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/abridge.h"
#include "graft/ir/status.h"
#include "graft/ir/verifier.h"
#include "graft/matcher/formula_tree.h"
#include "graft/matcher/pattern_plan.h"

namespace graft {
namespace {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(
      Abridged(absl::StrCat("the replacement ", parts...)));
}

bool IsSameAttribute(const Node& pattern_node, const Node& node) {
  if (pattern_node.kind() != NodeKind::kGetAttr ||
      pattern_node.target() != node.target()) {
    return false;
  }
  const Payload* wanted = pattern_node.attribute().payload.get();
  const Payload* given = node.attribute().payload.get();
  return given == nullptr || (wanted != nullptr && wanted->SameValue(*given));
}

absl::Status RelateAttributes(const Graph& pattern, Blueprint& blueprint) {
  std::vector<bool> taken_over(pattern.node_id_limit());
  for (const Node* node : blueprint.graph.AllNodes()) {
    if (node->kind() != NodeKind::kGetAttr || node->result()->uses().empty()) {
      continue;
    }
    const auto same = absl::c_find_if(pattern.body(), [&](const Node* wanted) {
      return IsSameAttribute(*wanted, *node);
    });
    if (same != pattern.body().end()) {
      blueprint.counterparts[node] = *same;
      taken_over[(*same)->id()] = true;
    } else if (node->attribute().payload == nullptr) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the replacement's attribute \"", Abridged(node->target()),
          "\" has no value, and the pattern has none of that name"));
    }
  }
  for (const Node* node : pattern.body()) {
    if (node->attribute().payload != nullptr && !taken_over[node->id()]) {
      blueprint.dropped_attributes.push_back(node);
    }
  }
  return absl::OkStatus();
}

// In a pattern, a bare name matches every overload. Here it would be saved as a
// call that nothing can run.
absl::Status CheckOperators(const Graph& graph) {
  for (const Node* node : graph.AllNodes()) {
    if (node->kind() == NodeKind::kCallFunction && node->schema() == nullptr &&
        absl::StartsWith(node->target(), "aten.") &&
        absl::c_count(node->target(), '.') == 1) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the replacement calls ", Abridged(node->target()),
          ", which is misspelt or needs its overload, as in aten.softmax.int"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckCount(absl::string_view what, size_t of_pattern,
                        size_t of_replacement) {
  if (of_pattern == of_replacement) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the pattern and the replacement differ in their number of ",
                   what, ": ", of_pattern, " and ", of_replacement));
}

absl::Status RelateInput(const Pattern& pattern, const Value& input,
                         Blueprint& blueprint) {
  for (const auto& [name, formula] : blueprint.options.computed) {
    if (name != input.name()) continue;
    blueprint.formulas.emplace(input.node(), formula);
    blueprint.varies[input.id()] = Varies(formula.tree(), pattern);
    return absl::OkStatus();
  }
  const Value* capture = pattern.Find(input.name());
  if (capture == nullptr) {
    return Invalid("has an input %", input.name(),
                   ", which is neither a value of the pattern nor computed");
  }
  blueprint.captures[input.node()] = capture;
  return absl::OkStatus();
}

absl::Status RelateInputs(const Pattern& pattern, Blueprint& blueprint) {
  const std::vector<Value*> inputs = blueprint.graph.inputs();
  const std::vector<Value*>& wanted = pattern.plan().inputs;
  for (const auto& [name, formula] : blueprint.options.computed) {
    if (!blueprint.options.by_name || pattern.Find(name) != nullptr) {
      return Invalid("cannot compute %", name,
                     ": that takes inputs by name, "
                     "and a name that the pattern does not have");
    }
    for (const std::string& capture : formula.captures()) {
      if (pattern.Find(capture) != nullptr) continue;
      return InvalidPattern("has no %", capture, " for ", formula.text());
    }
  }
  if (!blueprint.options.by_name) {
    ABSL_RETURN_IF_ERROR(CheckCount("inputs", wanted.size(), inputs.size()));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (blueprint.options.by_name) {
      ABSL_RETURN_IF_ERROR(RelateInput(pattern, *inputs[i], blueprint));
    } else {
      blueprint.captures[inputs[i]->node()] = wanted[i];
    }
  }
  for (const auto& [input, capture] : blueprint.captures) {
    blueprint.varies[input->result()->id()] =
        pattern.plan().Varies(*capture->node());
  }
  return absl::OkStatus();
}

// Of several calls of a family, the one whose result has the same name counts.
absl::Status RelateFamilies(const Pattern& pattern, Blueprint& blueprint) {
  for (const Node* node : blueprint.graph.AllNodes()) {
    std::vector<const Node*> calls;
    for (const PatternStep* step : pattern.plan().calls) {
      if (step->family != nullptr && node->kind() == NodeKind::kCallFunction &&
          step->family->name == node->target()) {
        calls.push_back(step->node);
      }
    }
    if (calls.empty()) continue;
    if (calls.size() > 1) {
      std::erase_if(calls, [&](const Node* call) {
        return call->results().empty() || node->results().empty() ||
               call->result()->name() != node->result()->name();
      });
    }
    if (calls.empty()) {
      return Invalid("calls ", node->target(),
                     ", as the pattern does more than "
                     "once; name its result after the call that it means");
    }
    blueprint.counterparts[node] = calls.front();
  }
  return absl::OkStatus();
}

bool ReadsOneElement(const Blueprint& blueprint, const Argument& argument) {
  if (argument.value() != nullptr) return blueprint.Varies(*argument.value());
  return argument.list() != nullptr &&
         blueprint.SpreadValue(argument) == nullptr &&
         absl::c_any_of(*argument.list(), [&](const Argument& item) {
           return ReadsOneElement(blueprint, item);
         });
}

absl::Status SpreadVariation(const Pattern& pattern, Blueprint& blueprint) {
  for (const Node* node : blueprint.graph.AllNodes()) {
    if (node->kind() == NodeKind::kPlaceholder ||
        node == blueprint.graph.body().output()) {
      continue;
    }
    const auto reads = [&](const Argument& argument) {
      return ReadsOneElement(blueprint, argument);
    };
    const auto counterpart = blueprint.counterparts.find(node);
    const bool repeats =
        absl::c_any_of(node->args(), reads) ||
        std::ranges::any_of(node->kwargs(), reads, &NamedArgument::argument) ||
        (counterpart != blueprint.counterparts.end() &&
         pattern.plan().Varies(*counterpart->second));
    if ((repeats || blueprint.IsChoice(*node)) &&
        (node->parent()->owner() != nullptr || !node->blocks().empty())) {
      return Invalid("has a nested block that repeats or chooses");
    }
    const bool unpacks = !pattern.options().many.empty() && !repeats &&
                         node->results().size() == 1 &&
                         node->result()->type().kind == Type::Kind::kList;
    blueprint.repeats[node->id()] = repeats;
    for (const Value* result : node->results()) {
      blueprint.varies[result->id()] = repeats || unpacks;
    }
  }
  return absl::OkStatus();
}

absl::Status CheckChoices(Blueprint& blueprint) {
  for (const Node* node : blueprint.graph.body()) {
    if (!blueprint.IsChoice(*node)) continue;
    blueprint.has_choices = true;
    const Value* test = node->arg(size_t{0}).value();
    if (node->args().size() != 3 || node->results().size() != 1 ||
        test == nullptr || !blueprint.formulas.contains(test->node()) ||
        blueprint.Varies(*test)) {
      return Invalid("must give ", kIfElse,
                     " one computed truth value and two "
                     "arguments, and take one result");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckOutputs(const Pattern& pattern, const Blueprint& blueprint) {
  const absl::Span<const Argument> wanted = pattern.graph().outputs();
  const absl::Span<const Argument> given = blueprint.graph.outputs();
  ABSL_RETURN_IF_ERROR(CheckCount("outputs", wanted.size(), given.size()));
  for (size_t i = 0; i < given.size(); ++i) {
    if (ReadsOneElement(blueprint, given[i]) &&
        !pattern.plan().Varies(*wanted[i].value()->node())) {
      return Invalid("returns ", given[i].ToString(),
                     ", of which there are many, for one value");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Blueprint> Blueprint::Create(const Pattern& pattern, Graph graph,
                                            ReplacementOptions options) {
  ABSL_RETURN_IF_ERROR(Verify(graph));
  ABSL_RETURN_IF_ERROR(CheckOperators(graph));
  Blueprint blueprint = {std::move(graph), std::move(options)};
  blueprint.varies.resize(blueprint.graph.value_id_limit());
  blueprint.repeats.resize(blueprint.graph.node_id_limit());
  ABSL_RETURN_IF_ERROR(RelateInputs(pattern, blueprint));
  if (blueprint.options.by_name) {
    ABSL_RETURN_IF_ERROR(RelateFamilies(pattern, blueprint));
  }
  ABSL_RETURN_IF_ERROR(SpreadVariation(pattern, blueprint));
  ABSL_RETURN_IF_ERROR(CheckChoices(blueprint));
  ABSL_RETURN_IF_ERROR(CheckOutputs(pattern, blueprint));
  ABSL_RETURN_IF_ERROR(RelateAttributes(pattern.graph(), blueprint));
  return blueprint;
}

const Value* Blueprint::SpreadValue(const Argument& list) const {
  if (list.list() == nullptr || list.list()->size() != 1) return nullptr;
  const Value* value = list.list()->front().value();
  return value != nullptr && Varies(*value) ? value : nullptr;
}

}  // namespace graft
