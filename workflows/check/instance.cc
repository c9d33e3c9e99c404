#include "graft/workflows/check/instance.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/builder.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/ir/verifier.h"
#include "graft/matcher/matcher.h"
#include "graft/model/constants.h"
#include "graft/rewriter/rewriter.h"
#include "graft/workflows/check/tensors.h"

namespace graft::checking {
namespace {

// A form as a model would hold it: literals written in, weights as attributes,
// and every type known.
struct Subject {
  Graph graph;
  std::vector<Argument> arguments = {};  // By the id of the form's value.
  std::vector<std::string> inputs = {};
};

absl::StatusOr<Value*> AddTensor(const Slot& slot, bool constant,
                                 const at::Tensor& tensor, Graph& graph) {
  const std::string& name = slot.value->name();
  if (!constant && slot.value->node()->kind() != NodeKind::kGetAttr) {
    return graph.AddParameter(graph.body(), name, TypeOf(tensor));
  }
  ABSL_ASSIGN_OR_RETURN(
      const Node* attribute,
      graph.Insert(graph.body().output(),
                   {.kind = NodeKind::kGetAttr,
                    .target = graph.FreshAttributeName(name),
                    .result_names = {name},
                    .attribute = {constant ? Attribute::Role::kConstant
                                           : Attribute::Role::kParameter,
                                  MakePayload(tensor)}}));
  return attribute->result();
}

absl::Status AddOperands(const Form& form, const Example& example,
                         Subject& subject) {
  const std::vector<at::Tensor> tensors = MakeTensors(example);
  for (size_t i = 0; i < example.size(); ++i) {
    const Operand& operand = example[i];
    Argument::List values;
    while (values.size() < operand.tensors.size()) {
      ABSL_ASSIGN_OR_RETURN(
          Value * value,
          AddTensor(form.slots[i], operand.constant,
                    tensors[subject.inputs.size()], subject.graph));
      subject.inputs.push_back(value->name());
      values.emplace_back(value);
    }
    Argument& argument = subject.arguments[form.slots[i].value->id()];
    if (operand.kind == Operand::Kind::kLiteral) {
      argument = operand.literal;
    } else if (operand.kind == Operand::Kind::kTensor) {
      argument = values.front();
    } else {
      argument = std::move(values);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Subject> BuildSubject(const Form& form, const Example& example,
                                     absl::Span<const Type> types) {
  Subject subject = {.graph = Graph(form.graph.schemas())};
  subject.arguments.resize(form.graph.value_id_limit());
  ABSL_RETURN_IF_ERROR(AddOperands(form, example, subject));
  const auto translate = [&](const Value* value) {
    return subject.arguments[value->id()];
  };
  Block& body = subject.graph.body();
  for (const Node* call : form.calls) {
    NodeSpec spec = NodeSpec::From(*call);
    for (Argument& argument : spec.args)
      argument = argument.MapValues(translate);
    spec.result_types.emplace();
    for (const Value* result : call->results()) {
      spec.result_types->push_back(types[result->id()]);
    }
    ABSL_ASSIGN_OR_RETURN(const Node* copy,
                          subject.graph.Insert(body.output(), std::move(spec)));
    for (const Value* result : call->results()) {
      subject.arguments[result->id()] = copy->result(result->index());
    }
  }
  std::vector<Argument> results;
  for (const Argument& result : form.graph.outputs()) {
    results.push_back(result.MapValues(translate));
  }
  subject.graph.SetResults(body, std::move(results));
  ABSL_RETURN_IF_ERROR(Verify(subject.graph));
  return subject;
}

// The match that ends where the graph does. The pattern may match parts too.
absl::StatusOr<std::optional<Match>> FindWholeMatch(const Pattern& pattern,
                                                    const Graph& graph) {
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<Match> matches,
      FindMatches(pattern, graph, {.remove_overlapping_matches = false}));
  const absl::Span<Value* const> results = graph.body().output()->operands();
  for (const Match& match : matches) {
    if (absl::c_is_permutation(match.outputs(), results)) return match;
  }
  return std::nullopt;
}

// The values of the form for a capture: itself, and its copies "%w.1" and so
// on.
std::vector<const Value*> CopiesOf(absl::string_view capture,
                                   const Pattern& pattern, const Form& form) {
  std::vector<const Value*> copies;
  const Value* original = pattern.Find(capture);
  if (original == nullptr) return copies;
  for (const Value* copy = form.graph.FindValue(original->name());
       copy != nullptr; copy = form.graph.FindValue(absl::StrCat(
                            original->name(), ".", copies.size()))) {
    copies.push_back(copy);
  }
  return copies;
}

// Counts the conditions that fail, so that the search can meet them one by one.
absl::StatusOr<Rejection> Diagnose(const Pattern& pattern,
                                   const Pattern& unconditional,
                                   const Form& form, const Subject& subject) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<Match> match,
                        FindWholeMatch(unconditional, subject.graph));
  Rejection rejection = {.unmet = match ? 2 : kDoesNotRun - 1,
                         .reason = "the pattern does not match"};
  if (!match) return rejection;
  const auto blame = [&](const Value* value) {
    absl::c_copy(form.SlotsBehind(*value),
                 std::back_inserter(rejection.blamed));
  };
  const Effects effects(subject.graph);
  for (const auto& [capture, predicate] : pattern.options().where) {
    for (const Value* value : CopiesOf(capture, pattern, form)) {
      if (predicate.test(subject.arguments[value->id()], effects)) continue;
      ++rejection.unmet;
      blame(value);
      rejection.reason =
          absl::StrCat("%", capture, " is not ", predicate.description);
    }
  }
  for (const Formula& condition : pattern.options().conditions) {
    // One may be meaningless until those before it hold.
    if (condition.Holds(*match, effects).value_or(false)) continue;
    ++rejection.unmet;
    for (const std::string& capture : condition.captures()) {
      absl::c_for_each(CopiesOf(capture, pattern, form), blame);
    }
    rejection.reason = condition.text() + " does not hold";
  }
  return rejection;
}

std::vector<BoundAssumption> BindAssumptions(const Rule& rule,
                                             const Match& match,
                                             const Subject& subject) {
  std::vector<BoundAssumption> bound;
  for (const Assumption& assumption : rule.assumes) {
    BoundAssumption& each = bound.emplace_back(assumption.name);
    if (assumption.capture.empty()) {
      each.values = subject.inputs;
      continue;
    }
    const Argument& argument = match[assumption.capture];
    argument.ForEachValue(
        [&](const Value* value) { each.values.push_back(value->name()); });
    if (argument.AsNumber()) each.numbers.push_back(*argument.AsNumber());
  }
  return bound;
}

// Puts the replacement at the end, and erases the calls that it does not read.
absl::Status Replace(const Rule& rule, const Match& match, Graph& graph) {
  const Effects effects = Effects::Tracking(graph);
  if (rule.condition) ABSL_RETURN_IF_ERROR(rule.condition(match, effects));
  const std::vector<Value*> outputs = match.outputs();
  Builder builder(graph.body().output());
  ABSL_ASSIGN_OR_RETURN(const std::vector<Argument> replacements,
                        rule.replacement(match, effects, builder));
  if (replacements.size() != outputs.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the replacement gave ", replacements.size(),
                     " outputs for the pattern's ", outputs.size()));
  }
  std::vector<Argument> results;
  for (const Argument& result : graph.outputs()) {
    results.push_back(
        replacements[absl::c_find(outputs, result.value()) - outputs.begin()]);
  }
  graph.SetResults(graph.body(), std::move(results));
  const absl::Span<Node* const> matched = match.nodes();
  for (auto node = matched.rbegin(); node != matched.rend(); ++node) {
    if ((*node)->kind() != NodeKind::kGetAttr &&
        absl::c_all_of((*node)->results(), [](const Value* result) {
          return result->uses().empty();
        })) {
      graph.Erase(*node);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> ApplyRewriter(const Rule& rule, Instance& instance) {
  Rule alone = rule;
  alone.assumes.clear();
  alone.prepare = nullptr;
  Graph graph = instance.pattern.graph().Clone();
  ABSL_ASSIGN_OR_RETURN(const ReplaceReport report,
                        ReplacePattern(alone, graph));
  instance.replacement = Model(std::move(graph));
  return !report.replaced.empty();
}

Pattern WithoutConditions(const Pattern& pattern) {
  PatternOptions options = pattern.options();
  options.where.clear();
  options.conditions.clear();
  options.shared.clear();
  return Pattern::Create(pattern.graph().Clone(), std::move(options))
      .value_or(pattern);
}

absl::StatusOr<Admission> Instantiate(const Rule& rule,
                                      const Pattern& unconditional,
                                      const Form& form, const Example& example,
                                      absl::Span<const Type> types) {
  absl::StatusOr<Subject> subject = BuildSubject(form, example, types);
  if (!subject.ok()) {
    return Admission{.rejection = Rejection{
                         .unmet = kDoesNotRun,
                         .reason = std::string(subject.status().message())}};
  }
  Graph& graph = subject->graph;
  ABSL_ASSIGN_OR_RETURN(const std::optional<Match> match,
                        FindWholeMatch(rule.pattern, graph));
  if (!match) {
    ABSL_ASSIGN_OR_RETURN(
        Rejection rejection,
        Diagnose(rule.pattern, unconditional, form, *subject));
    return Admission{.rejection = std::move(rejection)};
  }
  std::vector<BoundAssumption> assumptions =
      BindAssumptions(rule, *match, *subject);
  Graph original = graph.Clone();
  const absl::Status status = Replace(rule, *match, graph);
  if (IsRefusal(status) || IsSkip(status)) {
    return Admission{.rejection = Rejection{
                         .unmet = 1, .reason = std::string(status.message())}};
  }
  ABSL_RETURN_IF_ERROR(status);
  return Admission{.instance = Instance{.pattern = Model(std::move(original)),
                                        .replacement = Model(std::move(graph)),
                                        .inputs = std::move(subject->inputs),
                                        .assumptions = std::move(assumptions)}};
}

}  // namespace graft::checking
