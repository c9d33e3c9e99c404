#include "graft/workflows/check/form.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "graft/ir/signature.h"
#include "graft/ir/status.h"
#include "graft/matcher/calls.h"
#include "graft/matcher/example.h"
#include "graft/model/constants.h"
#include "graft/workflows/check/operators.h"
#include "graft/workflows/check/tensors.h"

namespace graft::checking {
namespace {

// What a family's "*" is tried as.
constexpr auto kAnyOperators = std::to_array<absl::string_view>(
    {"aten.relu", "aten.neg", "aten.exp", "aten.sum", "aten.t", "aten.add",
     "aten.sub", "aten.div", "aten.matmul", "aten.where"});

bool HasOutParameter(const Schema& schema) {
  return absl::c_any_of(schema.parameters, [](const Schema::Slot& slot) {
    return slot.written && slot.keyword_only;
  });
}

std::optional<Operand> HintOf(const Node& node) {
  if (const c10::IValue* payload = AttributeValue(*node.result())) {
    std::optional<TensorSpec> tensor = ToSpec(*payload);
    if (!tensor) return std::nullopt;
    return Operand::Tensor(*std::move(tensor));
  }
  if (!node.args().empty()) return Operand::Literal(node.arg(0));
  const Type& type = node.result()->type();
  const std::optional<Sizes> sizes = type.static_sizes();
  if (!type.dtype || !sizes || CountElements(*sizes) > kMaxElements) {
    return std::nullopt;
  }
  return Operand::Tensor({.dtype = *type.dtype, .sizes = *sizes});
}

class FormBuilder {
 public:
  FormBuilder(const Graph& source, const PatternOptions& options, Dice& dice)
      : source_(source),
        options_(options),
        dice_(dice),
        form_{.graph = Graph(source.schemas())},
        copies_(source.value_id_limit()) {}

  absl::StatusOr<Form> Build() && {
    for (const Node* node : source_.body()) {
      if (node->kind() == NodeKind::kPlaceholder) {
        copies_[node->result()->id()] =
            AddInput(node->result()->name(), HintOf(*node));
      } else if (node->kind() == NodeKind::kGetAttr) {
        ABSL_RETURN_IF_ERROR(AddAttribute(*node));
      } else if (node->kind() == NodeKind::kCallFunction) {
        ABSL_RETURN_IF_ERROR(AddCall(*node));
      } else if (node->kind() != NodeKind::kOutput) {
        return absl::UnimplementedError(
            absl::StrCat("it calls the method or module ", node->target(),
                         ", and only operators can be run"));
      }
    }
    std::vector<Argument> results;
    for (const Argument& result : source_.outputs()) {
      results.push_back(Translate(result));
    }
    form_.graph.SetResults(form_.graph.body(), std::move(results));
    for (const Node* call : form_.calls) PlaceSlots(*call);
    return std::move(form_);
  }

 private:
  Value* AddInput(absl::string_view name, std::optional<Operand> hint) {
    Value* value = form_.graph.AddParameter(form_.graph.body(), name);
    unplaced_.push_back({.value = value, .hint = std::move(hint)});
    return value;
  }

  // An argument that the pattern does not fix. Its name is no capture's.
  Value* AddOpenArgument(absl::string_view parameter,
                         std::optional<Argument> usual) {
    std::string name(parameter);
    while (source_.FindValue(name) != nullptr) name += '_';
    return AddInput(
        name, usual ? std::optional(Operand::Literal(*usual)) : std::nullopt);
  }

  absl::Status AddAttribute(const Node& node) {
    ABSL_ASSIGN_OR_RETURN(
        const Node* copy,
        form_.graph.Insert(form_.graph.body().output(),
                           {.kind = NodeKind::kGetAttr,
                            .target = node.target(),
                            .result_names = {node.result()->name()}}));
    copies_[node.result()->id()] = copy->result();
    unplaced_.push_back({.value = copy->result(), .hint = HintOf(node)});
    return absl::OkStatus();
  }

  Argument Translate(const Argument& argument) const {
    return argument.MapValues(
        [&](const Value* value) { return copies_[value->id()]; });
  }

  static bool Accepts(const Schema& schema, const Node& call) {
    if (HasOutParameter(schema) ||
        schema.parameters.size() < call.args().size()) {
      return false;
    }
    for (size_t i = 0; i < call.args().size(); ++i) {
      Argument argument = call.arg(i);
      Canonicalize(schema.parameters[i].type, argument);
      if (argument.is_literal() && !Fits(schema.parameters[i].type, argument)) {
        return false;
      }
    }
    return absl::c_all_of(call.kwargs(), [&](const NamedArgument& keyword) {
      return schema.IndexOf(keyword.name).has_value();
    });
  }

  std::string ChooseOverload(std::string name, const Node& call) {
    if (name == "*") name = dice_.Pick(kAnyOperators);
    if (source_.schemas().Find(name) != nullptr) return name;
    std::vector<std::string> targets = OverloadsOf(name);
    std::erase_if(targets, [&](const std::string& target) {
      const Schema* schema = source_.schemas().Find(target);
      return schema == nullptr || !Accepts(*schema, call);
    });
    return targets.empty() ? name : dice_.Pick(targets);
  }

  // A family's call constrains only the arguments that it spells out.
  void OpenOtherParameters(const Schema& schema, NodeSpec& spec) {
    for (size_t i = spec.args.size(); i < schema.parameters.size(); ++i) {
      const Schema::Slot& slot = schema.parameters[i];
      if (std::ranges::count(spec.kwargs, slot.name, &NamedArgument::name) ==
          0) {
        spec.kwargs.push_back(
            {slot.name, AddOpenArgument(slot.name, slot.default_value)});
      }
    }
  }

  void OpenLiterals(const Schema& schema, NodeSpec& spec) {
    for (size_t i = 0; i < std::min(spec.args.size(), schema.parameters.size());
         ++i) {
      if (spec.args[i].is_literal() && !spec.args[i].is_none()) {
        spec.args[i] = AddOpenArgument(schema.parameters[i].name, spec.args[i]);
      }
    }
  }

  absl::Status AddCall(const Node& call) {
    const auto family =
        std::ranges::find(options_.families, call.target(), &Family::name);
    const bool is_family = family != options_.families.end();
    if (is_family && family->targets.empty()) {
      return absl::UnimplementedError(absl::StrCat(
          "its family ", family->name, " lists no operators to try"));
    }
    NodeSpec spec = NodeSpec::From(call);
    spec.target = ChooseOverload(
        is_family ? dice_.Pick(family->targets) : call.target(), call);
    for (Argument& argument : spec.args) argument = Translate(argument);
    for (auto& [name, argument] : spec.kwargs) argument = Translate(argument);
    spec.result_types.emplace();
    for (const Value* result : call.results()) {
      spec.result_types->push_back(Type::Of(result->type().kind));
    }
    if (const Schema* schema = source_.schemas().Find(spec.target)) {
      if (options_.ignore_literals) OpenLiterals(*schema, spec);
      if (is_family) OpenOtherParameters(*schema, spec);
      if (spec.result_types->size() < schema->results.size()) {
        spec.result_types->resize(schema->results.size());
        spec.result_names.resize(schema->results.size(), "unread");
      }
    }
    ABSL_ASSIGN_OR_RETURN(
        Node * copy,
        form_.graph.Insert(form_.graph.body().output(), std::move(spec)));
    if (options_.commutative && Commutes(*copy) &&
        copy->arg(1).value() != nullptr && dice_.Chance(0.5)) {
      const Argument first = copy->arg(0);
      form_.graph.SetArgument(copy, 0, copy->arg(1));
      form_.graph.SetArgument(copy, 1, first);
    }
    for (const Value* result : call.results()) {
      copies_[result->id()] = copy->result(result->index());
    }
    form_.calls.push_back(copy);
    return absl::OkStatus();
  }

  void PlaceSlots(const Node& call) {
    for (size_t i = 0; i < call.args().size(); ++i) {
      // Without a schema it is one of Python's functions, which take numbers.
      Schema::Slot parameter = {.type = "Scalar"};
      if (call.schema() != nullptr && i < call.schema()->parameters.size()) {
        parameter = call.schema()->parameters[i];
      }
      const Argument::List* list = call.arg(i).list();
      if (list == nullptr) {
        Place(call.arg(i), call, parameter, std::nullopt);
        continue;
      }
      parameter.type = parameter.type.substr(0, parameter.type.rfind('['));
      for (size_t j = 0; j < list->size(); ++j) {
        Place((*list)[j], call, parameter, j);
      }
    }
  }

  void Place(const Argument& argument, const Node& call,
             const Schema::Slot& parameter, std::optional<int64_t> position) {
    const Value* value = argument.value();
    const bool takes_number = TakesNumberFor(call, parameter.name);
    if (const auto placed = std::ranges::find(form_.slots, value, &Slot::value);
        placed != form_.slots.end()) {
      placed->takes_number &= takes_number;
      return;
    }
    const auto slot = std::ranges::find(unplaced_, value, &Slot::value);
    if (slot == unplaced_.end()) return;
    const bool is_attribute = value->node()->kind() == NodeKind::kGetAttr;
    form_.slots.push_back({.value = value,
                           .reader = &call,
                           .parameter = parameter.name,
                           .type = is_attribute ? "Tensor" : parameter.type,
                           .position = position,
                           .takes_number = takes_number && !is_attribute,
                           .hint = slot->hint});
  }

  const Graph& source_;
  const PatternOptions& options_;
  Dice& dice_;
  Form form_;
  std::vector<Value*> copies_;  // By the id of the source's value.
  std::vector<Slot> unplaced_;  // Those whose first reader is yet to be found.
};

void CollectNumbers(const Argument& argument, std::set<double>& numbers) {
  if (const Argument::List* list = argument.list()) {
    for (const Argument& element : *list) CollectNumbers(element, numbers);
  } else if (const std::optional<double> number = argument.AsNumber();
             number && std::isfinite(*number)) {
    numbers.insert(*number);
  }
}

void CollectNumbers(absl::string_view text, std::set<double>& numbers) {
  for (const absl::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(" \n,()[]<>=!*/%"))) {
    double number = 0;
    if (absl::SimpleAtod(word, &number) && std::isfinite(number)) {
      numbers.insert(number);
    }
  }
}

}  // namespace

std::vector<size_t> Form::SlotsBehind(const Value& value) const {
  std::vector<bool> needed(graph.value_id_limit());
  needed[value.id()] = true;
  for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
    if (absl::c_any_of((*call)->results(), [&](const Value* result) {
          return needed[result->id()];
        })) {
      for (const Value* operand : (*call)->operands()) {
        needed[operand->id()] = true;
      }
    }
  }
  std::vector<size_t> behind;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (needed[slots[i].value->id()]) behind.push_back(i);
  }
  return behind;
}

absl::StatusOr<Form> ChooseForm(const Pattern& pattern, Dice& dice) {
  ABSL_ASSIGN_OR_RETURN(
      const Graph plain,
      ExampleOf(pattern, [&](size_t choices) { return dice.Below(choices); }));
  return FormBuilder(plain, pattern.options(), dice).Build();
}

std::vector<double> NamedNumbers(const Pattern& pattern, const Form& form) {
  std::set<double> numbers;
  for (const Node* call : form.calls) {
    for (const Argument& argument : call->args()) {
      CollectNumbers(argument, numbers);
    }
  }
  for (const Constraint& constraint : pattern.options().where) {
    CollectNumbers(absl::string_view(constraint.predicate.description),
                   numbers);
  }
  for (const Formula& condition : pattern.options().conditions) {
    CollectNumbers(absl::string_view(condition.text()), numbers);
  }
  return {numbers.begin(), numbers.end()};
}

}  // namespace graft::checking
