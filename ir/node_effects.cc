// EffectsOf(): what each operator does besides computing its results.

#include <algorithm>
#include <initializer_list>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "graft/ir/effects.h"

namespace graft {
namespace {

bool IsOneOf(absl::string_view name,
             std::initializer_list<absl::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

void AddValues(const Argument& argument, std::vector<Value*>& values) {
  argument.ForEachValue([&](Value* value) {
    if (value->type().may_be_mutable()) values.push_back(value);
  });
}

std::vector<Value*> MutableOperands(const Node& node) {
  std::vector<Value*> values;
  for (Value* operand : node.operands()) AddValues(operand, values);
  return values;
}

NodeEffects Barrier(const Node& node) {
  return {.writes = MutableOperands(node),
          .aliases = MutableOperands(node),
          .barrier = true};
}

// True if the call's own arguments turn its training behaviour off.
bool IsInEvalMode(const Node& node) {
  return node.arg("train").AsBool() == false ||
         node.arg("training").AsBool() == false ||
         node.arg("use_input_stats").AsBool() == false;
}

// TorchScript's container operators hand elements on without a mark.
bool IsGeneric(absl::string_view type) {
  const absl::string_view base = type.substr(0, type.find_first_of("[?("));
  return IsOneOf(base, {"", "t", "t1", "t2", "tVal", "Any", "Dict", "Union",
                        "AnyListType", "AnyTupleType", "AnyClassType"});
}

// A custom class keeps its state where no schema tells of it. Packed weights
// are known to be immutable.
bool IsOpaqueObject(absl::string_view type) {
  return absl::StrContains(type, "torch.classes.") &&
         !absl::StrContains(type, "PackedParams") &&
         !absl::StrContains(type, "CellParams") &&
         !absl::StrContains(type, "OpContext");
}

bool ReachesResult(const Schema::Slot& parameter, const Schema& schema) {
  const auto in_container = [](const Schema::Slot& slot) {
    return std::ranges::count(slot.alias_sets, "*") > 0;
  };
  if (IsGeneric(parameter.type) || in_container(parameter)) return true;
  if (parameter.alias_sets.empty()) return false;
  return std::ranges::any_of(schema.parameters, in_container) ||
         std::ranges::any_of(schema.results, [&](const Schema::Slot& result) {
           return in_container(result) ||
                  std::ranges::find_first_of(result.alias_sets,
                                             parameter.alias_sets) !=
                      result.alias_sets.end();
         });
}

NodeEffects MarkedEffects(const Node& node, const Schema& schema) {
  NodeEffects effects;
  bool declares_write = false;
  for (size_t i = 0; i < node.args().size(); ++i) {
    const bool declared = i < schema.parameters.size();
    if (declared && schema.parameters[i].written) {
      declares_write = true;
      AddValues(node.arg(i), effects.writes);
    }
    if (!declared || ReachesResult(schema.parameters[i], schema)) {
      AddValues(node.arg(i), effects.aliases);
    }
  }
  effects.random = node.Has(Trait::kRandom) && !IsInEvalMode(node) &&
                   node.arg("dropout_p").AsNumber() != 0 &&
                   node.arg("dropout").AsNumber() != 0;
  // What returns nothing and writes nothing is there for its side effect.
  effects.observable = (schema.results.empty() && !declares_write) ||
                       absl::StartsWith(node.op(), "aten._functional_") ||
                       absl::StartsWith(node.op(), "profiler.");
  return effects;
}

NodeEffects OperatorEffects(const Node& node, const Schema& schema) {
  const absl::string_view op = node.op();
  if (IsOneOf(op, {"aten.wait", "prim.awaitable_wait", "aten.backward"}) ||
      std::ranges::any_of(schema.parameters, IsOpaqueObject,
                          &Schema::Slot::type)) {
    return Barrier(node);
  }
  NodeEffects effects = MarkedEffects(node, schema);
  if (node.Has(Trait::kDropout)) {
    const std::optional<double> p = node.arg("p").AsNumber();
    if (IsInEvalMode(node) || p == 0) return {.aliases = MutableOperands(node)};
    if (!p || !node.arg("train").AsBool())
      effects.aliases = MutableOperands(node);
  } else if (node.Has(Trait::kKeepsStatistics)) {
    effects.writes.clear();
    if (!IsInEvalMode(node)) {
      AddValues(node.arg("running_mean"), effects.writes);
      AddValues(node.arg("running_var"), effects.writes);
    }
  } else if (op == "aten.detach_") {
    effects.writes.clear();
  } else if (node.Has(Trait::kReturnsArgument)) {
    effects.aliases = MutableOperands(node);
    if (op == "aten.set_data") AddValues(node.arg(size_t{0}), effects.writes);
  } else if (node.Has(Trait::kUnannotatedEffects)) {
    effects.writes = effects.aliases = MutableOperands(node);
    effects.observable = true;
  }
  return effects;
}

bool IsPurePythonFunction(absl::string_view target) {
  if (absl::ConsumePrefix(&target, "operator.")) {
    // The rest of those in "i" work in place.
    if (IsOneOf(target, {"invert", "is_", "is_not", "index"})) return true;
    return !absl::StartsWith(target, "i") &&
           !IsOneOf(target, {"getitem", "setitem", "delitem", "pos", "call"});
  }
  return absl::StartsWith(target, "math.") ||
         absl::StartsWith(target, "torch.sym_") ||
         absl::StartsWith(target, "torch._sym_");
}

// Control flow, and what builds containers or takes them apart.
bool OnlyPassesValuesOn(absl::string_view op) {
  if (absl::ConsumePrefix(&op, "higher_order.")) {
    return IsOneOf(op, {"associative_scan", "map_impl", "scan", "while_loop"});
  }
  if (absl::ConsumePrefix(&op, "prim.")) {
    return IsOneOf(
        op, {"Constant", "ConstantChunk", "CreateObject", "DictConstruct",
             "EnumName", "EnumValue", "ListConstruct", "ListUnpack", "Loop",
             "TupleConstruct", "TupleIndex", "TupleSlice", "TupleUnpack",
             "Uninitialized", "isinstance", "tolist", "unchecked_cast"});
  }
  return op == "operator.getitem" || op == "operator.pos";
}

NodeEffects CallEffects(const Node& node) {
  if (node.kind() != NodeKind::kCallFunction) return Barrier(node);
  // A branch returns what its blocks do, never its condition.
  if (node.Has(Trait::kBranch)) return {};
  if (node.Has(Trait::kWrapper) || OnlyPassesValuesOn(node.op())) {
    return {.aliases = MutableOperands(node)};
  }
  if (node.schema() != nullptr) return OperatorEffects(node, *node.schema());
  if (IsPurePythonFunction(node.target())) return {};
  if (IsOneOf(node.op(), {"prim.Print", "prim.RaiseException", "aten.warn"})) {
    return {.observable = true};
  }
  return Barrier(node);
}

}  // namespace

NodeEffects EffectsOf(const Node& node) {
  if (node.kind() == NodeKind::kPlaceholder ||
      node.kind() == NodeKind::kGetAttr || node.kind() == NodeKind::kOutput) {
    return {};
  }
  NodeEffects effects = CallEffects(node);
  const auto is_mutable = [](const Value* value) {
    return value->type().may_be_mutable();
  };
  if (effects.writes.empty() && node.blocks().empty() &&
      std::ranges::none_of(node.results(), is_mutable)) {
    effects.aliases.clear();
  }
  return effects;
}

}  // namespace graft
