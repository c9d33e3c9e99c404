#include "graft/freezing/constant_folding.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/freezing/node_copies.h"
#include "graft/ir/builder.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/runtime/node_call.h"

namespace graft {
namespace {

// What one fold may add to the file, beyond the constants that it frees.
constexpr double kFreeBytes = 64 << 10;

bool StartsWithAny(absl::string_view text,
                   std::initializer_list<absl::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](absl::string_view prefix) {
    return absl::StartsWith(text, prefix);
  });
}

// True if equal arguments give equal results on every machine and thread.
bool IsReproducible(const Node& node) {
  const absl::string_view op = node.op();
  if (node.args().empty() || absl::StrContains(op, "empty") ||
      absl::StrContains(op, "autocast") || absl::StrContains(op, "grad")) {
    return false;
  }
  // Dequantizing is left to the runtime, which wants the int8 weights.
  return StartsWithAny(op, {"operator.", "math.", "torch.sym_",
                            "quantized_decomposed.quantize_"}) ||
         (StartsWithAny(op, {"aten.", "prim."}) && op != "aten.dequantize" &&
          !StartsWithAny(op, {"aten.is_", "prim.is_"}));
}

bool IsPlainTensor(const c10::IValue& value) {
  if (!value.isTensor()) return false;
  const at::Tensor& tensor = value.toTensor();
  return tensor.is_cpu() && tensor.layout() == at::kStrided &&
         !tensor.is_quantized() && !tensor.is_nested() && !tensor.is_conj() &&
         !tensor.is_neg() && !tensor._is_zerotensor();
}

// None and [] have no type of their own, which TorchScript would need.
std::optional<Argument> TypedLiteral(const c10::IValue& value) {
  std::optional<Argument> literal = ToLiteral(value);
  if (!literal || literal->is_none()) return std::nullopt;
  if (literal->list() != nullptr &&
      literal->AsInts().value_or(std::vector<int64_t>()).empty()) {
    return std::nullopt;
  }
  return literal;
}

double StatedBytes(const Type& type) {
  const std::optional<std::vector<int64_t>> sizes = type.static_sizes();
  if (!sizes || !type.dtype) return 0;
  auto bytes = static_cast<double>(c10::elementSize(ToScalarType(*type.dtype)));
  for (int64_t size : *sizes) bytes *= static_cast<double>(size);
  return bytes;
}

class Folder {
 public:
  Folder(Graph& graph, const Source* source, FoldReport& report)
      : graph_(graph),
        source_(source),
        report_(report),
        effects_(Effects::Tracking(graph)) {}

  absl::Status FoldBlock(const Block& block) {
    for (Node* node = block.first(); node != block.output();) {
      if (const Block* taken = TakenBranch(*node)) {
        ABSL_ASSIGN_OR_RETURN(node, Inline(node, *taken));
        continue;
      }
      if (node->op() != "higher_order.wrap_with_autocast") {
        for (const Block* nested : node->blocks()) {
          ABSL_RETURN_IF_ERROR(FoldBlock(*nested));
        }
      }
      TryToEvaluate(std::exchange(node, node->next()));
    }
    return absl::OkStatus();
  }

 private:
  static std::string Name() {
    return std::string(FrozenPassName(FrozenPass::kFoldConstants));
  }

  const Block* TakenBranch(const Node& node) const {
    if ((node.op() != "prim.If" && node.op() != "higher_order.cond") ||
        node.blocks().size() != 2) {
      return nullptr;
    }
    std::optional<double> condition = node.arg(0).AsNumber();
    const std::optional<at::Tensor> tensor =
        ConstantTensor(node.arg(0), effects_);
    if (tensor && tensor->numel() == 1) condition = tensor->is_nonzero();
    if (!condition) return nullptr;
    const Block* taken = node.blocks()[*condition != 0 ? 0 : 1];
    // A literal cannot stand for a list that is written, or for a typed None.
    const bool replaceable =
        taken->parameters().empty() &&
        taken->results().size() == node.results().size() &&
        std::ranges::all_of(node.results(), [&](const Value* result) {
          const Argument& argument = taken->results()[result->index()];
          return argument.list() == nullptr || !effects_.IsWritten(*result);
        });
    return replaceable ? taken : nullptr;
  }

  // Returns the first node that took the place of `branch`.
  absl::StatusOr<Node*> Inline(Node* branch, const Block& taken) {
    NodeCopies copies(graph_);
    Node* after = branch->next();
    for (const Node* node = taken.first(); node != taken.output();
         node = node->next()) {
      ABSL_RETURN_IF_ERROR(copies.Insert(after, *node).status());
    }
    for (Value* result : branch->results()) {
      graph_.ReplaceUses(result, copies.Map(taken.results()[result->index()]));
    }
    Node* first = branch->next();
    graph_.Erase(branch);
    ++report_.fired[Name()];
    return first;
  }

  std::optional<Stack> ConstantOperands(const Node& node) const {
    Stack operands;
    for (const Value* operand : node.operands()) {
      const c10::IValue* value = AttributeValue(*operand);
      if (value == nullptr || !effects_.IsConstant(*operand))
        return std::nullopt;
      operands.push_back(*value);
    }
    return operands;
  }

  bool MayBecomeConstant(const Value& result) const {
    return !effects_.IsWritten(result) && !effects_.MayAliasOutput(result);
  }

  bool IsCandidate(const Node& node) const {
    // An assertion that holds is of no further use.
    if (node.results().empty())
      return absl::StartsWith(node.op(), "aten._assert_");
    return IsReproducible(node) && effects_.IsPure(node) &&
           std::ranges::all_of(node.results(), [&](const Value* result) {
             return MayBecomeConstant(*result);
           });
  }

  // The bytes that the results of `node` may take.
  static double Budget(const Node& node, const Stack& operands) {
    double bytes = kFreeBytes;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (node.operands()[i]->sole_user() != &node ||
          !IsPlainTensor(operands[i]))
        continue;
      bytes += static_cast<double>(operands[i].toTensor().storage().nbytes());
    }
    return bytes;
  }

  static double NewBytes(const Stack& results, const Stack& operands) {
    double bytes = 0;
    for (const c10::IValue& result : results) {
      if (!result.isTensor() ||
          std::ranges::any_of(operands, [&](const c10::IValue& operand) {
            return operand.isTensor() && operand.isAliasOf(result);
          })) {
        continue;
      }
      bytes += static_cast<double>(result.toTensor().storage().nbytes());
    }
    return bytes;
  }

  bool IsAffordable(const Node& node, double bytes, double budget) {
    if (bytes <= budget) return true;
    report_.refusals.push_back(
        {Name(), node.label(),
         absl::StrCat("its result would add ",
                      static_cast<int64_t>(bytes / 1024), " KiB to the file")});
    return false;
  }

  void TryToEvaluate(Node* node) {
    const std::optional<Stack> operands = ConstantOperands(*node);
    if (!operands || !IsCandidate(*node)) return;
    const double budget = Budget(*node, *operands);
    const bool is_view = !EffectsOf(*node).aliases.empty();
    if (!is_view && node->results().size() == 1 &&
        !IsAffordable(*node, StatedBytes(node->result()->type()), budget)) {
      return;
    }
    // A call that fails stays, to fail when, and if, it is reached.
    const absl::StatusOr<NodeCall> call = NodeCall::Prepare(*node, source_);
    Stack results;
    if (!call.ok() || !call->Run(*operands, results).ok()) return;
    const bool storable =
        std::ranges::all_of(results, [](const c10::IValue& result) {
          return IsPlainTensor(result) || TypedLiteral(result);
        });
    if (storable && IsAffordable(*node, NewBytes(results, *operands), budget)) {
      Replace(node, results);
    }
  }

  void Replace(Node* node, const Stack& results) {
    Builder builder(node);
    for (Value* result : node->results()) {
      const c10::IValue& value = results[result->index()];
      if (result->uses().empty()) continue;
      graph_.ReplaceUses(
          result,
          value.isTensor()
              ? builder.Constant(
                    absl::StrCat("folded_",
                                 node->op().substr(node->op().rfind('.') + 1)),
                    MakePayload(value.toTensor().detach()))
              : *TypedLiteral(value));
    }
    // Freeing each step of a chain at once keeps the peak low.
    const std::vector<Value*> operands(node->operands().begin(),
                                       node->operands().end());
    graph_.Erase(node);
    for (Value* operand : operands) {
      if (operand->uses().empty() && !operand->node()->erased())
        graph_.Erase(operand->node());
    }
    ++report_.fired[Name()];
  }

  Graph& graph_;
  const Source* source_;
  FoldReport& report_;
  const Effects effects_;
};

}  // namespace

absl::Status FoldConstants(Graph& graph, const Source* source,
                           FoldReport& report) {
  return Folder(graph, source, report).FoldBlock(graph.body());
}

bool IsUnderAutocast(const Node& node) {
  for (const Node* owner = node.parent()->owner(); owner != nullptr;
       owner = owner->parent()->owner()) {
    if (owner->op() == "higher_order.wrap_with_autocast") return true;
  }
  return false;
}

}  // namespace graft
