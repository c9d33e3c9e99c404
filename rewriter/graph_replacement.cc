// ReplacementFromGraph(), of rule.h.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/matcher/calls.h"
#include "graft/matcher/formula_tree.h"
#include "graft/matcher/pattern_plan.h"
#include "graft/rewriter/blueprint.h"
#include "graft/rewriter/folder.h"
#include "graft/rewriter/literal_carrier.h"
#include "graft/rewriter/rule.h"

namespace graft {
namespace {

// The matcher ignores the values of attributes. The replacement was written for
// the pattern's.
absl::Status CheckDroppedAttributes(const Blueprint& blueprint,
                                    const Match& match,
                                    const Effects& effects) {
  for (const Node* wanted : blueprint.dropped_attributes) {
    if (match.NodeOf(*wanted) == nullptr) continue;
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

std::string ParameterName(const Node& call, size_t index) {
  const Schema* schema = call.schema();
  return schema != nullptr && index < schema->parameters.size()
             ? schema->parameters[index].name
             : absl::StrCat(index);
}

Type KindOnly(const Type& type) {
  return {.kind = type.kind, .annotation = type.annotation};
}

absl::StatusOr<Argument> ToArgument(const Term& term, Builder& builder) {
  switch (term.kind) {
    case Term::Kind::kArgument:
      return term.argument;
    case Term::Kind::kDynamicSize:
      return builder.Call("aten.sym_size.int", {term.argument, term.axis});
    case Term::Kind::kUnknown:
      return Refuse("the replacement cannot be computed: " + term.text);
    case Term::Kind::kList:
      break;
  }
  Argument::List list;
  for (const Term& item : term.items) {
    ABSL_ASSIGN_OR_RETURN(list.emplace_back(), ToArgument(item, builder));
  }
  return list;
}

// Makes `spec` a call of what `matched` calls. The arguments that it does not
// spell out are those of `matched`.
void CallTheSame(const Node& matched, NodeSpec& spec) {
  spec.kind = matched.kind();
  spec.target = matched.target();
  spec.ancestry.assign(matched.ancestry().begin(), matched.ancestry().end());
  const auto keep = [&](const std::string& name, const Argument& argument) {
    if (absl::c_none_of(spec.kwargs, [&](const NamedArgument& named) {
          return named.name == name;
        })) {
      spec.kwargs.push_back({name, argument});
    }
  };
  const Schema* schema = matched.schema();
  for (size_t i = spec.args.size(); i < matched.args().size(); ++i) {
    if (schema == nullptr || schema->variadic) {
      spec.args.push_back(matched.arg(i));
    } else {
      keep(schema->parameters[i].name, matched.arg(i));
    }
  }
  for (const auto& [name, argument] : matched.kwargs()) keep(name, argument);
  spec.result_types->resize(
      std::max(spec.result_types->size(), matched.results().size()));
  for (const Value* result : matched.results()) {
    (*spec.result_types)[result->index()] = KindOnly(result->type());
  }
}

// Copies the replacement for one match.
class Copier {
 public:
  Copier(const Blueprint& blueprint, const Match& match, const Effects& effects,
         Builder& builder)
      : blueprint_(blueprint),
        match_(match),
        effects_(effects),
        builder_(builder),
        literals_(match),
        folder_(blueprint.options.fold_weights, effects, builder),
        copies_(blueprint.graph.value_id_limit()) {}

  absl::StatusOr<std::vector<Argument>> Copy() {
    ABSL_RETURN_IF_ERROR(Choose());
    for (const Node* node : blueprint_.graph.body()) {
      if (node->kind() != NodeKind::kPlaceholder) break;
      if (IsNeeded(*node)) ABSL_RETURN_IF_ERROR(CopyInput(*node));
    }
    ABSL_RETURN_IF_ERROR(CopyNodes(blueprint_.graph.body(), builder_));
    std::vector<Argument> outputs;
    const PatternPlan& plan = match_.pattern().plan();
    for (size_t i = 0; i < blueprint_.graph.outputs().size(); ++i) {
      const bool varies = plan.Varies(*plan.graph.outputs()[i].value()->node());
      for (size_t element = 0; element < Count(varies); ++element) {
        ABSL_ASSIGN_OR_RETURN(
            outputs.emplace_back(),
            folder_.Resolve(Translate(blueprint_.graph.outputs()[i], element)));
      }
    }
    ABSL_RETURN_IF_ERROR(literals_.CheckAllCarried(match_));
    return outputs;
  }

 private:
  size_t Count(bool varies) const { return varies ? match_.count() : 1; }

  bool IsNeeded(const Node& node) const {
    return needed_.empty() || node.parent()->owner() != nullptr ||
           needed_[node.id()];
  }

  // Decides each if_else, and so which nodes are needed.
  absl::Status Choose() {
    if (!blueprint_.has_choices) return absl::OkStatus();
    needed_.resize(blueprint_.graph.node_id_limit());
    const auto need = [&](const Value* value) {
      needed_[value->node()->id()] = true;
    };
    for (const Node* node = blueprint_.graph.body().output();
         node != nullptr && node->kind() != NodeKind::kPlaceholder;
         node = node->prev()) {
      const bool is_read = absl::c_any_of(
          node->results(), [](const Value* v) { return !v->uses().empty(); });
      if (is_read && !needed_[node->id()]) continue;
      needed_[node->id()] = true;
      if (!blueprint_.IsChoice(*node)) {
        absl::c_for_each(node->operands(), need);
        absl::c_for_each(CapturedValues(*node), need);
        continue;
      }
      const Value& test = *node->arg(size_t{0}).value();
      ABSL_RETURN_IF_ERROR(CopyInput(*test.node()));
      if (!copies_[test.id()].AsBool()) {
        return absl::InvalidArgumentError(
            absl::StrCat("%", test.name(), " is neither True nor False"));
      }
      ChoiceOf(*node).ForEachValue(need);
    }
    return absl::OkStatus();
  }

  const Argument& ChoiceOf(const Node& choice) const {
    return choice.arg(Translate(choice.arg(size_t{0}), 0) == true ? 1 : 2);
  }

  absl::Status CopyInput(const Node& input) {
    const Value& value = *input.result();
    const auto formula = blueprint_.formulas.find(&input);
    if (formula == blueprint_.formulas.end()) {
      copies_[value.id()] = match_.BindingOf(*blueprint_.captures.at(&input));
      return absl::OkStatus();
    }
    Argument::List elements;
    for (size_t i = 0; i < Count(blueprint_.Varies(value)); ++i) {
      ABSL_ASSIGN_OR_RETURN(const Term term, Evaluate(formula->second.tree(),
                                                      {match_, effects_, i}));
      ABSL_ASSIGN_OR_RETURN(elements.emplace_back(),
                            ToArgument(term, builder_));
    }
    Define(value, std::move(elements));
    return absl::OkStatus();
  }

  void Define(const Value& value, Argument::List elements) {
    copies_[value.id()] = blueprint_.Varies(value)
                              ? std::move(elements)
                              : std::move(elements.front());
  }

  absl::Status CopyNodes(const Block& block, Builder& builder) {
    for (const Node* node : block) {
      if (node->kind() == NodeKind::kPlaceholder ||
          node->kind() == NodeKind::kOutput || !IsNeeded(*node)) {
        continue;
      }
      ABSL_RETURN_IF_ERROR(node->kind() == NodeKind::kGetAttr
                               ? CopyAttribute(*node, builder)
                               : CopyCalls(*node, builder));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<const Node*> Matched(const Node& counterpart,
                                      size_t element) const {
    if (const Node* node = match_.NodeOf(counterpart, element)) return node;
    return Refuse(absl::StrCat("the replacement needs ",
                               DescribeOperator(counterpart),
                               ", which this match does not have"));
  }

  absl::Status CopyAttribute(const Node& node, Builder& builder) {
    if (node.result()->uses().empty()) return absl::OkStatus();
    const auto same = blueprint_.counterparts.find(&node);
    ABSL_ASSIGN_OR_RETURN(
        const Node* copy,
        same != blueprint_.counterparts.end()
            ? Matched(*same->second, 0)
            : absl::StatusOr<const Node*>(builder.Insert(
                  {.kind = NodeKind::kGetAttr,
                   .target = builder.graph().FreshAttributeName(node.target()),
                   .attribute = node.attribute()})));
    copies_[node.result()->id()] = copy->result();
    return absl::OkStatus();
  }

  absl::Status CopyCalls(const Node& node, Builder& builder) {
    std::vector<Argument::List> results(node.results().size());
    for (size_t i = 0; i < Count(blueprint_.repeats[node.id()]); ++i) {
      if (blueprint_.IsChoice(node)) {
        results.front().push_back(Translate(ChoiceOf(node), i));
        continue;
      }
      ABSL_ASSIGN_OR_RETURN(const Node* copy, CopyCall(node, i, builder));
      if (Unpacks(node)) {
        results.front().assign(copy->results().begin(), copy->results().end());
        continue;
      }
      for (size_t k = 0; k < results.size(); ++k) {
        results[k].emplace_back(copy->result(k));
      }
    }
    for (const Value* result : node.results()) {
      Define(*result, std::move(results[result->index()]));
    }
    return absl::OkStatus();
  }

  // True if it returns a list with a tensor for each element.
  bool Unpacks(const Node& node) const {
    return !blueprint_.repeats[node.id()] && !node.results().empty() &&
           blueprint_.Varies(*node.result());
  }

  absl::StatusOr<NodeSpec> SpecOf(const Node& node, size_t element) {
    NodeSpec spec = NodeSpec::From(node);
    spec.layers.clear();
    for (size_t i = 0; i < spec.args.size(); ++i) {
      spec.args[i] =
          Translate(node, ParameterName(node, i), spec.args[i], element);
    }
    for (auto& [name, argument] : spec.kwargs) {
      argument = Translate(node, name, argument, element);
    }
    // Dtypes and shapes are those of the replacement's example inputs.
    spec.result_types.emplace();
    for (const Value* result : node.results()) {
      spec.result_types->push_back(KindOnly(result->type()));
    }
    if (Unpacks(node)) {
      spec.result_types->assign(match_.count(), Type::Tensor());
      spec.result_names.assign(match_.count(), node.result()->name());
    }
    const auto family = blueprint_.counterparts.find(&node);
    if (family != blueprint_.counterparts.end()) {
      ABSL_ASSIGN_OR_RETURN(const Node* matched,
                            Matched(*family->second, element));
      CallTheSame(*matched, spec);
    }
    return spec;
  }

  absl::StatusOr<Node*> CopyCall(const Node& node, size_t element,
                                 Builder& builder) {
    ABSL_ASSIGN_OR_RETURN(NodeSpec spec, SpecOf(node, element));
    if (&builder == &builder_ && node.blocks().empty()) {
      ABSL_ASSIGN_OR_RETURN(Node * folded, folder_.Take(spec));
      if (folded != nullptr) return folded;
    }
    for (Argument& argument : spec.args) {
      ABSL_ASSIGN_OR_RETURN(argument, folder_.Resolve(argument));
    }
    for (auto& [name, argument] : spec.kwargs) {
      ABSL_ASSIGN_OR_RETURN(argument, folder_.Resolve(argument));
    }
    // The constants that its blocks read have to come before it.
    for (const Value* value : CapturedValues(node)) {
      Argument& copy = copies_[value->id()];
      ABSL_ASSIGN_OR_RETURN(copy, folder_.Resolve(copy));
    }
    ABSL_ASSIGN_OR_RETURN(Node * copy, builder.Insert(std::move(spec)));
    for (const Block* block : node.blocks()) {
      ABSL_RETURN_IF_ERROR(CopyNestedBlock(*block, copy, builder.graph()));
    }
    return copy;
  }

  absl::Status CopyNestedBlock(const Block& block, Node* owner, Graph& graph) {
    ABSL_ASSIGN_OR_RETURN(Block * copy, graph.AddBlock(owner));
    for (const Value* parameter : block.parameters()) {
      copies_[parameter->id()] = graph.AddParameter(
          *copy, parameter->name(), KindOnly(parameter->type()));
    }
    Builder inner(copy->output(),
                  {owner->layers().begin(), owner->layers().end()});
    ABSL_RETURN_IF_ERROR(CopyNodes(block, inner));
    std::vector<Argument> results;
    for (const Argument& result : block.results()) {
      results.push_back(Translate(result, 0));
    }
    graph.SetResults(*copy, std::move(results));
    return absl::OkStatus();
  }

  Argument Translate(const Argument& argument, size_t element) const {
    if (const Value* value = argument.value()) {
      const Argument& copy = copies_[value->id()];
      return blueprint_.Varies(*value) ? (*copy.list())[element] : copy;
    }
    if (const Value* all = blueprint_.SpreadValue(argument)) {
      return copies_[all->id()];
    }
    if (argument.list() == nullptr) return argument;
    Argument::List list;
    for (const Argument& item : *argument.list()) {
      list.push_back(Translate(item, element));
    }
    return list;
  }

  Argument Translate(const Node& call, absl::string_view parameter,
                     const Argument& argument, size_t element) {
    return argument.is_literal() ? literals_.Carry(call, parameter, argument)
                                 : Translate(argument, element);
  }

  const Blueprint& blueprint_;
  const Match& match_;
  const Effects& effects_;
  Builder& builder_;
  LiteralCarrier literals_;
  Folder folder_;
  // By the id of the replacement's value; a list for one that varies.
  std::vector<Argument> copies_;
  std::vector<bool> needed_;  // By node id; empty if all are.
};

}  // namespace

absl::StatusOr<Replacement> ReplacementFromGraph(const Pattern& pattern,
                                                 Graph graph,
                                                 ReplacementOptions options) {
  ABSL_ASSIGN_OR_RETURN(
      Blueprint checked,
      Blueprint::Create(pattern, std::move(graph), std::move(options)));
  auto blueprint = std::make_shared<const Blueprint>(std::move(checked));
  return [blueprint, pattern](
             const Match& match, const Effects& effects,
             Builder& builder) -> absl::StatusOr<std::vector<Argument>> {
    if (&match.pattern().plan() != &pattern.plan()) {
      return absl::InvalidArgumentError(
          "the replacement was made for another pattern");
    }
    ABSL_RETURN_IF_ERROR(CheckDroppedAttributes(*blueprint, match, effects));
    return Copier(*blueprint, match, effects, builder).Copy();
  };
}

}  // namespace graft
