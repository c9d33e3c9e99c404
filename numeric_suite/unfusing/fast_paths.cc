#include "graft/numeric_suite/unfusing/fast_paths.h"

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "graft/ir/builder.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/numeric_suite/unfusing/fused_calls.h"

namespace graft::unfusing {
namespace {

// How many branches back two tensors are followed.
constexpr int kMaxDepth = 8;

bool IsBranch(const Node* node) {
  return node != nullptr && node->op() == "prim.If" &&
         node->blocks().size() == 2;
}

// The call that makes `argument`, if it is one of `op`.
const Node* MadeBy(const Argument& argument, absl::string_view op) {
  const Value* value = argument.value();
  return value != nullptr && value->node()->op() == op ? value->node()
                                                       : nullptr;
}

// `if not why_not_fast_path:`, with a `return` inside and no `else`.
bool TriesFastPath(const Node* node) {
  if (!IsBranch(node)) return false;
  const Node* test = node;
  for (const absl::string_view op : {"aten.__not__", "aten.gt", "aten.len"}) {
    test = MadeBy(test->arg(0), op);
    if (test == nullptr) return false;
  }
  return test->target() == "aten.len.str" &&
         absl::c_any_of(node->blocks()[1]->results(), [](const Argument& none) {
           return MadeBy(none, "prim.Uninitialized") != nullptr;
         });
}

// The encoder goes on with (nested tensor, None) or else with (tensor, mask).
// Returns that mask, or null if `nest` is in no such branch.
const Argument* PaddingMask(const Node& nest) {
  const Node* branch = nest.parent()->owner();
  if (!IsBranch(branch) || branch->blocks()[0] != nest.parent()) return nullptr;
  const auto nested = branch->blocks()[0]->results();
  if (absl::c_count(nested, Argument::None()) != 1) return nullptr;
  const auto none = absl::c_find(nested, Argument::None());
  return &branch->blocks()[1]->results()[none - nested.begin()];
}

struct Nesting {
  Node* nest;
  const Argument* mask;
  Node* pad = nullptr;  // Makes a plain tensor again.
};

// Nothing if a branch nests a tensor in some other way.
std::optional<std::vector<Nesting>> FindNestings(const Graph& graph) {
  std::vector<Nesting> nestings;
  for (Node* node : graph.AllNodes()) {
    if (node->op() == kNest && node->parent()->owner() != nullptr) {
      nestings.push_back({node, PaddingMask(*node)});
    } else if (node->op() == kPad && !nestings.empty() &&
               nestings.back().pad == nullptr) {
      nestings.back().pad = node;
    }
  }
  const bool known = absl::c_all_of(nestings, [](const Nesting& nesting) {
    return nesting.mask != nullptr && nesting.pad != nullptr &&
           (nesting.mask->is_none() ||
            (nesting.mask->value() != nullptr &&
             IsVisibleAt(*nesting.mask->value(), *nesting.pad)));
  });
  return known ? std::optional(std::move(nestings)) : std::nullopt;
}

absl::Status Unnest(const Nesting& nesting, Graph& graph) {
  Value* mask = nesting.mask->value();
  Block& block = *nesting.nest->parent();
  if (mask == nullptr) {  // The encoder nests only under a mask.
    graph.SetArgument(block.owner(), 0, false);
    return absl::OkStatus();
  }
  graph.ReplaceUses(nesting.nest->result(), nesting.nest->arg(0).value());
  graph.Erase(nesting.nest);
  Argument::List results(block.results().begin(), block.results().end());
  absl::c_replace(results, Argument::None(), Argument(mask));
  graph.SetResults(block, std::move(results));
  if (!mask->type().is_tensor()) {  // It is not None where the pad runs.
    ABSL_ASSIGN_OR_RETURN(
        const Node* cast,
        graph.Insert(nesting.pad, {.target = "prim.unchecked_cast",
                                   .args = {mask},
                                   .result_types = {{Type::Tensor()}}}));
    mask = cast->result();
  }
  return FillPadding(*nesting.pad, mask);
}

const Value* Uncast(const Value* value) {
  while (value != nullptr && value->node()->op() == "prim.unchecked_cast") {
    value = value->node()->arg(0).value();
  }
  return value;
}

bool AreOneTensor(const Argument& first, const Argument& second, int depth) {
  const Value* a = Uncast(first.value());
  const Value* b = Uncast(second.value());
  if (a == nullptr || b == nullptr) return false;
  if (a == b) return true;
  // Attention gives unbatched inputs their batch axes one by one. Its ways of
  // projecting them all compute the same.
  if (depth < kMaxDepth && a->node()->op() == "aten.unsqueeze" &&
      b->node()->op() == "aten.unsqueeze") {
    return a->node()->arg(1) == b->node()->arg(1) &&
           AreOneTensor(a->node()->arg(0), b->node()->arg(0), depth);
  }
  return depth > 0 && a->node() == b->node() && IsBranch(a->node()) &&
         absl::c_all_of(a->node()->blocks(), [&](const Block* block) {
           return AreOneTensor(block->results()[a->index()],
                               block->results()[b->index()], depth - 1);
         });
}

// A size, as `factor` times another. Literals are multiples of null.
struct Multiple {
  const Value* unit = nullptr;
  int64_t factor = 0;
};

std::optional<int64_t> ConstantInteger(const Argument& argument) {
  const Value* value = argument.value();
  if (value == nullptr) return argument.AsInt();
  const c10::IValue* held = AttributeValue(*value);
  if (held == nullptr || !value->type().is_tensor() ||
      value->type().dtype != DType::kInt64 || value->type().rank() != 0 ||
      value->node()->attribute().role != Attribute::Role::kConstant) {
    return std::nullopt;
  }
  return held->toTensor().item<int64_t>();
}

// A trace computes its sizes in tensors.
Multiple AsMultiple(const Argument& size) {
  const Value* value = size.value();
  if (value == nullptr) return {.factor = size.AsInt().value_or(0)};
  if (value->node()->op() == "aten.Int") value = value->node()->arg(0).value();
  if (value != nullptr && value->node()->op() == "aten.mul") {
    if (const auto factor = ConstantInteger(value->node()->arg(1))) {
      return {.unit = value->node()->arg(0).value(), .factor = *factor};
    }
  }
  return {.unit = value, .factor = 1};
}

// If `unpack` takes apart `weight.split()` or `weight.chunk()`, the rows of
// each part; else empty. Sizes such as [E, 2 * E] must add up to the weight's
// rows, which tells E.
std::vector<int64_t> SplitSizes(const Node& unpack) {
  const Value* list = unpack.arg(0).value();
  if (unpack.op() != "prim.ListUnpack" || list == nullptr ||
      list->sole_user() != &unpack || unpack.results().empty()) {
    return {};
  }
  const Node& split = *list->node();
  const Value* weight = split.arg(0).value();
  if (weight == nullptr || weight->node()->kind() != NodeKind::kGetAttr ||
      weight->type().rank().value_or(0) == 0 || split.arg("dim").AsInt() != 0) {
    return {};
  }
  const int64_t rows = weight->type().shape->front().size;
  const Argument::List* given = split.arg(1).list();
  std::vector<int64_t> sizes;
  if (split.op() == "aten.chunk" &&
      split.arg(1).AsInt() == std::ssize(unpack.results())) {
    sizes.assign(unpack.results().size(), 1);
  } else if (absl::StartsWith(split.op(), "aten.split") && given != nullptr &&
             given->size() == unpack.results().size()) {
    for (const Argument& size : *given) {
      const auto [unit, factor] = AsMultiple(size);
      if (unit != AsMultiple(given->front()).unit || factor <= 0 ||
          factor > rows) {
        return {};
      }
      sizes.push_back(factor);
    }
  }
  const int64_t total = absl::c_accumulate(sizes, int64_t{0});
  if (total == 0 || rows <= 0 || rows % total != 0) return {};
  for (int64_t& size : sizes) size *= rows / total;
  return sizes;
}

// What `result` always is, if that is plain to see.
std::optional<Argument> Settled(const Value& result, const Effects& effects) {
  const Node& node = *result.node();
  if (IsBranch(&node)) {
    const Argument& given = node.blocks()[0]->results()[result.index()];
    const bool keeps_type = given.value() != nullptr
                                ? given.value()->type() == result.type()
                                : given.AsBool().has_value() &&
                                      result.type().kind == Type::Kind::kBool;
    if (keeps_type && given == node.blocks()[1]->results()[result.index()]) {
      return given;
    }
  } else if (ComparesTensors(node)) {
    const bool is = node.op() == "aten.__is__";
    if (AreOneTensor(node.arg(0), node.arg(1), kMaxDepth)) return is;
    if (!effects.MayAlias(*node.operands()[0], *node.operands()[1])) return !is;
  } else if (node.op() == "aten.has_torch_function" ||
             (node.op() == "prim.requires_grad" &&
              effects.IsConstant(*node.operands()[0]))) {
    return false;
  }
  return std::nullopt;
}

}  // namespace

absl::Status CloseFastPaths(Graph& graph) {
  const std::optional<std::vector<Nesting>> nestings = FindNestings(graph);
  if (!nestings) return absl::OkStatus();
  for (const Nesting& nesting : *nestings) {
    ABSL_RETURN_IF_ERROR(Unnest(nesting, graph));
  }
  for (const Node* node : graph.AllNodes()) {
    if (!IsFusedCall(*node)) continue;
    Node* attempt = nullptr;
    for (const Block* block = node->parent();
         TriesFastPath(block->owner()) && block == block->owner()->blocks()[0];
         block = attempt->parent()) {
      attempt = block->owner();
    }
    if (attempt != nullptr) graph.SetArgument(attempt, 0, false);
  }
  return absl::OkStatus();
}

bool ComparesTensors(const Node& node) {
  return (node.op() == "aten.__is__" || node.op() == "aten.__isnot__") &&
         absl::c_count_if(node.operands(), [](const Value* operand) {
           return operand->type().is_tensor();
         }) == 2;
}

bool UnpacksSplitWeight(const Node& node) { return !SplitSizes(node).empty(); }

absl::Status SliceSplitWeights(Graph& graph) {
  for (Node* unpack : graph.AllNodes()) {
    if (unpack->erased()) continue;
    const std::vector<int64_t> sizes = SplitSizes(*unpack);
    if (sizes.empty()) continue;
    Node* split = unpack->arg(0).value()->node();
    Builder builder(unpack, {split->label()});
    int64_t start = 0;
    for (Value* part : unpack->results()) {
      const int64_t end = start + sizes[part->index()];
      ABSL_ASSIGN_OR_RETURN(
          Value * slice,
          builder.Call("aten.slice.Tensor", {split->arg(0), 0, start, end}));
      graph.ReplaceUses(part, slice);
      start = end;
    }
    graph.Erase(unpack);
    graph.Erase(split);
  }
  return absl::OkStatus();
}

bool SettleConditions(Graph& graph) {
  const Effects effects = Effects::Tracking(graph);
  bool changed = false;
  for (const Node* node : graph.AllNodes()) {
    for (Value* result : node->results()) {
      if (result->uses().empty()) continue;
      if (const std::optional<Argument> known = Settled(*result, effects)) {
        graph.ReplaceUses(result, *known);
        changed = true;
      }
    }
  }
  return changed;
}

}  // namespace graft::unfusing
