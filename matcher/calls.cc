#include "graft/matcher/calls.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace graft {
namespace {

// In-place operators are absent: they write their first operand.
constexpr auto kCommutative = std::to_array<absl::string_view>({
    "aten.add.Tensor",
    "aten.bitwise_and.Tensor",
    "aten.bitwise_or.Tensor",
    "aten.bitwise_xor.Tensor",
    "aten.__and__.Tensor",
    "aten.__or__.Tensor",
    "aten.__xor__.Tensor",
    "aten.eq.Tensor",
    "aten.fmax.default",
    "aten.fmin.default",
    "aten.logical_and.default",
    "aten.logical_or.default",
    "aten.logical_xor.default",
    "aten.maximum.default",
    "aten.minimum.default",
    "aten.mul.Tensor",
    "aten.multiply.Tensor",
    "aten.ne.Tensor",
    "operator.add",
    "operator.eq",
    "operator.mul",
    "operator.ne",
    "torch.sym_max",
    "torch.sym_min",
});

bool Calls(const Node& node, absl::string_view target) {
  return node.target() == target || node.op() == target;
}

bool SameKindOfAttribute(const Node& wanted, const Node& found) {
  const Type::Kind a = wanted.result()->type().kind;
  const Type::Kind b = found.result()->type().kind;
  return a == b || a == Type::Kind::kUnknown || b == Type::Kind::kUnknown;
}

// The N of `int[N]` or `SymInt[N]`.
std::optional<int64_t> FixedLength(absl::string_view type) {
  if ((absl::ConsumePrefix(&type, "int[") ||
       absl::ConsumePrefix(&type, "SymInt[")) &&
      type.size() > 1 && absl::ascii_isdigit(type[0]) && type[1] == ']') {
    return type[0] - '0';
  }
  return std::nullopt;
}

bool HasKeyword(const Node& node, absl::string_view name) {
  return absl::c_any_of(node.kwargs(), [&](const NamedArgument& keyword) {
    return keyword.name == name;
  });
}

// True if `wanted` spells out every argument that `found` has no default for.
bool CoversArguments(const Node& wanted, const Node& found) {
  const Schema* schema = found.schema();
  if (schema == nullptr) {
    return wanted.args().size() == found.args().size() &&
           wanted.kwargs().size() == found.kwargs().size() &&
           absl::c_all_of(wanted.kwargs(), [&](const NamedArgument& keyword) {
             return HasKeyword(found, keyword.name);
           });
  }
  for (size_t i = wanted.args().size(); i < found.args().size(); ++i) {
    if (i >= schema->parameters.size()) return false;
    const Schema::Slot& slot = schema->parameters[i];
    if (!HasKeyword(wanted, slot.name) &&
        !(slot.default_value.has_value() &&
          SameLiteral(*slot.default_value, found.arg(i), slot.type))) {
      return false;
    }
  }
  return absl::c_all_of(wanted.kwargs(), [&](const NamedArgument& keyword) {
    return schema->IndexOf(keyword.name).has_value();
  });
}

ArgumentPair PairAt(const Argument& wanted, const Node& found, size_t index) {
  const Schema* schema = found.schema();
  if (schema == nullptr || index >= schema->parameters.size()) {
    return {&wanted, &found.arg(index), "", ""};
  }
  const Schema::Slot& slot = schema->parameters[index];
  return {&wanted, &found.arg(index), slot.name, slot.type};
}

}  // namespace

bool HasOperator(const PatternStep& step, const Node& node) {
  const Node& wanted = *step.node;
  if (step.family != nullptr && step.family->accepts) {
    return node.kind() != NodeKind::kPlaceholder &&
           node.kind() != NodeKind::kGetAttr &&
           node.kind() != NodeKind::kOutput && step.family->accepts(node);
  }
  if (node.kind() != wanted.kind()) return false;
  if (step.family != nullptr) {
    return absl::c_any_of(step.family->targets, [&](absl::string_view target) {
      return target == "*" || Calls(node, target);
    });
  }
  switch (node.kind()) {
    case NodeKind::kGetAttr:
      return SameKindOfAttribute(wanted, node);
    case NodeKind::kCallModule:
      return absl::c_linear_search(node.ancestry(), wanted.ancestry().front());
    default:
      return node.target() == wanted.target() ||
             (wanted.schema() == nullptr && Calls(node, wanted.target()));
  }
}

bool MayStandFor(const PatternStep& step, const Node& node) {
  return absl::c_any_of(step.entries, [&](const PatternStep* entry) {
    return HasOperator(*entry, node);
  });
}

bool MayCommute(const PatternStep& step) {
  return step.node->schema() == nullptr || step.family != nullptr ||
         absl::c_linear_search(kCommutative, step.node->target());
}

bool Commutes(const Node& node) {
  if (node.kind() != NodeKind::kCallFunction || node.args().size() < 2 ||
      node.arg(0) == node.arg(1) ||
      !absl::c_linear_search(kCommutative, node.target())) {
    return false;
  }
  const Argument& alpha = node.arg("alpha");
  return alpha.is_none() || alpha.AsNumber() == 1.0;
}

Pairing PairArguments(const PatternStep& step, const Node& node, bool swapped,
                      absl::FunctionRef<bool(const ArgumentPair&)> accept) {
  const Node& wanted = *step.node;
  if (wanted.args().size() > node.args().size() ||
      (step.family == nullptr && !CoversArguments(wanted, node))) {
    return Pairing::kDifferentSignature;
  }
  const auto crossed = [&](size_t i) { return swapped && i < 2 ? 1 - i : i; };
  for (size_t i = 0; i < wanted.args().size(); ++i) {
    if (!accept(PairAt(wanted.arg(i), node, crossed(i)))) {
      return Pairing::kRejected;
    }
  }
  for (const auto& [name, argument] : wanted.kwargs()) {
    const std::optional<size_t> index =
        node.schema() == nullptr ? std::nullopt : node.schema()->IndexOf(name);
    if (!accept(index.has_value()
                    ? PairAt(argument, node, crossed(*index))
                    : ArgumentPair{&argument, &node.arg(name), name, ""})) {
      return Pairing::kRejected;
    }
  }
  return Pairing::kAccepted;
}

bool SameLiteral(const Argument& a, const Argument& b, absl::string_view type) {
  if (a == b) return true;
  if (type == "float" || type == "float?") {
    return a.AsNumber().has_value() && b.AsNumber().has_value() &&
           Argument(*a.AsNumber()) == Argument(*b.AsNumber());
  }
  const std::optional<int64_t> length = FixedLength(type);
  // A list of one is left alone: `dim=[0]` is not `dim=[0, 0]`.
  if (!length.has_value() || (a.list() != nullptr && b.list() != nullptr)) {
    return false;
  }
  const std::optional<std::vector<int64_t>> ints = a.AsInts(*length);
  return ints.has_value() && ints == b.AsInts(*length);
}

std::string DescribeOperator(const Node& node) {
  if (node.kind() == NodeKind::kGetAttr) return "an attribute";
  if (node.kind() == NodeKind::kCallModule && !node.ancestry().empty()) {
    return node.ancestry().front();
  }
  return std::string(absl::StripPrefix(node.op(), "aten."));
}

std::string DescribeOperators(const PatternStep& step) {
  std::vector<std::string> names;
  for (const PatternStep* entry : step.entries) {
    std::string name = DescribeOperator(*entry->node);
    if (!absl::c_linear_search(names, name)) names.push_back(std::move(name));
  }
  return absl::StrJoin(names, " or ");
}

std::string Describe(const Node& node) {
  switch (node.kind()) {
    case NodeKind::kPlaceholder:
      return absl::StrCat("the input %", node.result()->name());
    case NodeKind::kGetAttr:
      return absl::StrCat("the attribute ", node.target());
    case NodeKind::kOutput:
      return "the output";
    default:
      return absl::StrCat(DescribeOperator(node), " at ", node.label());
  }
}

}  // namespace graft
