// ReplacementFromGraph(), of rule.h.

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/ir/abridge.h"
#include "graft/ir/status.h"
#include "graft/ir/verifier.h"
#include "graft/matcher/calls.h"
#include "graft/matcher/pattern_plan.h"
#include "graft/rewriter/rule.h"

namespace graft {
namespace {

// What the replacement has in common with the pattern.
struct Blueprint {
  Graph graph;
  // For an attribute of the replacement, the pattern's that it stands for.
  absl::flat_hash_map<const Node*, const Node*> same_attribute = {};
  // The pattern's constants that the replacement does not take over.
  std::vector<const Node*> dropped_attributes = {};
};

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
      blueprint.same_attribute[node] = *same;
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

// The matcher ignores the values of attributes. The replacement was written for
// the pattern's.
absl::Status CheckDroppedAttributes(const Blueprint& blueprint,
                                    const Match& match,
                                    const Effects& effects) {
  for (const Node* wanted : blueprint.dropped_attributes) {
    const Node& found = *match.NodeOf(*wanted);
    const Payload* payload = found.attribute().payload.get();
    if (payload == nullptr ||
        !payload->SameValue(*wanted->attribute().payload)) {
      return Refuse(absl::StrCat(
          Describe(found), " differs from the pattern's ", wanted->target(),
          ", which the replacement drops or changes"));
    }
    if (effects.IsWritten(*found.result())) {
      return Refuse(absl::StrCat(
          Describe(found), " is written, and the replacement would drop it"));
    }
  }
  return absl::OkStatus();
}

// A literal of the pattern, and what it matched.
struct MatchedLiteral {
  const Node* call;  // Of the pattern.
  std::string parameter;
  Argument wanted;
  Argument found;
  bool differs;
  bool carried = false;
};

std::string ParameterName(const Node& call, size_t index) {
  const Schema* schema = call.schema();
  return schema != nullptr && index < schema->parameters.size()
             ? schema->parameters[index].name
             : absl::StrCat(index);
}

// `wanted` with the match's values in it: `found`, but for ignored literals.
Argument Instantiate(const Argument& wanted, const Match& match) {
  return wanted.MapValues(
      [&](Value* value) { return match.BindingOf(*value); });
}

// With `ignore_literals`, a match may have other literals than the pattern. One
// that the replacement repeats, for the same parameter of the same operator, is
// carried over. For any other, the replacement is not known to be right.
class LiteralCarrier {
 public:
  explicit LiteralCarrier(const Match& match) {
    if (!match.pattern().options().ignore_literals) return;
    for (const PatternStep& step : match.pattern().plan().steps) {
      const Node& node = *match.NodeOf(*step.node);
      const bool swapped =
          match.pattern().options().commutative && Commutes(node) &&
          (Instantiate(step.node->arg(0), match) == node.arg(1) ||
           Instantiate(step.node->arg(1), match) == node.arg(0));
      size_t index = 0;
      PairArguments(step, node, swapped, [&](const ArgumentPair& pair) {
        literals_.push_back(
            {.call = step.node,
             .parameter = pair.name.empty() ? absl::StrCat(index)
                                            : std::string(pair.name),
             .wanted = *pair.wanted,
             .found = *pair.found,
             .differs = !SameLiteral(Instantiate(*pair.wanted, match),
                                     *pair.found, pair.type)});
        ++index;
        return true;
      });
    }
  }

  // What to write for `literal` in the replacement's `call`.
  Argument Carry(const Node& call, absl::string_view parameter,
                 const Argument& literal) {
    std::vector<MatchedLiteral*> sources;
    for (MatchedLiteral& matched : literals_) {
      if (matched.parameter == parameter && matched.wanted == literal &&
          absl::StripSuffix(matched.call->op(), "_") ==
              absl::StripSuffix(call.op(), "_")) {
        sources.push_back(&matched);
      }
    }
    if (sources.empty() || absl::c_any_of(sources, [&](const auto* source) {
          return source->found != sources.front()->found;
        })) {
      return literal;
    }
    for (MatchedLiteral* source : sources) source->carried = true;
    return sources.front()->found;
  }

  absl::Status CheckAllCarried(const Match& match) const {
    for (const MatchedLiteral& literal : literals_) {
      if (!literal.differs || literal.carried) continue;
      return Refuse(absl::StrCat(
          Describe(*match.NodeOf(*literal.call)), " has ",
          literal.found.ToString(), " where the pattern has ",
          literal.wanted.ToString(),
          ", and the replacement has no place for it; make it an input"));
    }
    return absl::OkStatus();
  }

 private:
  std::vector<MatchedLiteral> literals_;
};

// Copies the replacement for one match.
class Copier {
 public:
  Copier(const Blueprint& blueprint, const Match& match)
      : blueprint_(blueprint),
        match_(match),
        literals_(match),
        copies_(blueprint.graph.value_id_limit()) {}

  absl::StatusOr<std::vector<Argument>> Copy(Builder& builder) {
    std::vector<Argument> inputs = match_.inputs();
    const Node* input = blueprint_.graph.body().first();
    for (Argument& argument : inputs) {
      copies_[input->result()->id()] = std::move(argument);
      input = input->next();
    }
    ABSL_ASSIGN_OR_RETURN(std::vector<Argument> outputs,
                          CopyBlock(blueprint_.graph.body(), builder));
    ABSL_RETURN_IF_ERROR(literals_.CheckAllCarried(match_));
    return outputs;
  }

 private:
  absl::StatusOr<std::vector<Argument>> CopyBlock(const Block& block,
                                                  Builder& builder) {
    for (const Node* node : block) {
      if (node->kind() == NodeKind::kGetAttr) {
        ABSL_RETURN_IF_ERROR(CopyAttribute(*node, builder));
      } else if (node->kind() != NodeKind::kPlaceholder &&
                 node->kind() != NodeKind::kOutput) {
        ABSL_RETURN_IF_ERROR(CopyCall(*node, builder));
      }
    }
    std::vector<Argument> results;
    for (const Argument& result : block.results()) {
      results.push_back(Translate(result));
    }
    return results;
  }

  absl::Status CopyAttribute(const Node& node, Builder& builder) {
    if (node.result()->uses().empty()) return absl::OkStatus();
    Argument& copy = copies_[node.result()->id()];
    const auto same = blueprint_.same_attribute.find(&node);
    if (same != blueprint_.same_attribute.end()) {
      copy = match_.NodeOf(*same->second)->result();
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(
        const Node* inserted,
        builder.Insert(
            {.kind = NodeKind::kGetAttr,
             .target = builder.graph().FreshAttributeName(node.target()),
             .attribute = node.attribute()}));
    copy = inserted->result();
    return absl::OkStatus();
  }

  absl::Status CopyCall(const Node& node, Builder& builder) {
    NodeSpec spec = NodeSpec::From(node);
    spec.layers.clear();
    for (size_t i = 0; i < spec.args.size(); ++i) {
      spec.args[i] = Translate(node, ParameterName(node, i), spec.args[i]);
    }
    for (auto& [name, argument] : spec.kwargs) {
      argument = Translate(node, name, argument);
    }
    // Dtypes and shapes are those of the replacement's example inputs.
    spec.result_types.emplace();
    for (const Value* result : node.results()) {
      spec.result_types->push_back(KindOnly(result->type()));
    }
    ABSL_ASSIGN_OR_RETURN(Node * copy, builder.Insert(std::move(spec)));
    for (const Block* block : node.blocks()) {
      ABSL_RETURN_IF_ERROR(CopyNestedBlock(*block, copy, builder.graph()));
    }
    for (const Value* result : node.results()) {
      copies_[result->id()] = copy->result(result->index());
    }
    return absl::OkStatus();
  }

  absl::Status CopyNestedBlock(const Block& block, Node* owner, Graph& graph) {
    ABSL_ASSIGN_OR_RETURN(Block * copy, graph.AddBlock(owner));
    for (const Value* parameter : block.parameters()) {
      copies_[parameter->id()] = graph.AddParameter(
          *copy, parameter->name(), KindOnly(parameter->type()));
    }
    Builder inner(copy->output(),
                  {owner->layers().begin(), owner->layers().end()});
    ABSL_ASSIGN_OR_RETURN(std::vector<Argument> results,
                          CopyBlock(block, inner));
    graph.SetResults(*copy, std::move(results));
    return absl::OkStatus();
  }

  static Type KindOnly(const Type& type) {
    return {.kind = type.kind, .annotation = type.annotation};
  }

  Argument Translate(const Argument& argument) const {
    return argument.MapValues(
        [&](const Value* value) { return copies_[value->id()]; });
  }

  Argument Translate(const Node& call, absl::string_view parameter,
                     const Argument& argument) {
    return argument.is_literal() ? literals_.Carry(call, parameter, argument)
                                 : Translate(argument);
  }

  const Blueprint& blueprint_;
  const Match& match_;
  LiteralCarrier literals_;
  std::vector<Argument> copies_;  // By the id of the replacement's value.
};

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

}  // namespace

absl::StatusOr<Replacement> ReplacementFromGraph(const Pattern& pattern,
                                                 Graph graph) {
  ABSL_RETURN_IF_ERROR(Verify(graph));
  ABSL_RETURN_IF_ERROR(CheckOperators(graph));
  ABSL_RETURN_IF_ERROR(CheckCount("inputs", pattern.plan().inputs.size(),
                                  graph.inputs().size()));
  ABSL_RETURN_IF_ERROR(CheckCount("outputs", pattern.graph().outputs().size(),
                                  graph.outputs().size()));
  auto blueprint = std::make_shared<Blueprint>(Blueprint{std::move(graph)});
  ABSL_RETURN_IF_ERROR(RelateAttributes(pattern.graph(), *blueprint));
  return [blueprint, pattern](
             const Match& match, const Effects& effects,
             Builder& builder) -> absl::StatusOr<std::vector<Argument>> {
    if (&match.pattern().plan() != &pattern.plan()) {
      return absl::InvalidArgumentError(
          "the replacement was made for another pattern");
    }
    ABSL_RETURN_IF_ERROR(CheckDroppedAttributes(*blueprint, match, effects));
    return Copier(*blueprint, match).Copy(builder);
  };
}

}  // namespace graft
