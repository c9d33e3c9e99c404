// Evaluates the calls that depend on constants alone, and inlines the branches
// that constants choose. It leaves a call whose result is written, or is handed
// to the caller, or would make the file much larger.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/freezing/pass.h"
#include "graft/freezing/passes/deferred_calls.h"
#include "graft/freezing/passes/fold_cost.h"
#include "graft/freezing/passes/node_copies.h"
#include "graft/ir/builder.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/model/autocast.h"
#include "graft/model/constants.h"
#include "graft/ops/groups.h"
#include "graft/ops/quantization.h"
#include "graft/rewriter/report.h"
#include "graft/runtime/node_call.h"

namespace graft {
namespace {

// Growth of the file that is not worth counting.
constexpr double kNegligibleBytes = 1 << 10;
// What a group of calls may add to the file, beyond the constants that it
// frees.
constexpr double kGroupBytes = 64 << 10;
// What all of them may add: so much, and a share of the model's weights.
constexpr double kModelBytes = 256 << 10;
constexpr double kModelShare = 0.1;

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
  // A list that is repeated has no bound on its length.
  if (op == "aten.mul" && node.result()->type().kind == Type::Kind::kList) {
    return false;
  }
  // Dequantizing is left to the runtime, which wants the integers as stored.
  if (UnpacksNibbles(node)) return false;
  return StartsWithAny(op, {"operator.", "math.", "torch.sym_"}) ||
         IsQuantize(node) ||
         (StartsWithAny(op, {"aten.", "prim."}) && op != "aten.dequantize" &&
          !StartsWithAny(op, {"aten.is_", "prim.is_"}));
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

bool IsStorable(const c10::IValue& value) {
  return value.isTensor() ? IsPlainTensor(value.toTensor())
                          : TypedLiteral(value).has_value();
}

// Calls to fold together, in program order.
class Group {
 public:
  explicit Group(std::vector<Node*> calls)
      : calls_(std::move(calls)), members_(calls_.begin(), calls_.end()) {}

  const std::vector<Node*>& calls() const { return calls_; }
  const absl::flat_hash_set<const Node*>& members() const { return members_; }

  // True if `result` has to be stored, for a reader outside the group.
  bool Yields(const Value* result) const {
    return std::ranges::any_of(result->uses(), [&](const Use& use) {
      return !members_.contains(use.user);
    });
  }

 private:
  std::vector<Node*> calls_;
  absl::flat_hash_set<const Node*> members_;
};

// What came of evaluating a group.
struct Outcome {
  enum class Kind : uint8_t { kFoldable, kTooLarge, kList, kImpossible };

  Kind kind = Kind::kImpossible;
  double growth = 0;  // Of the file, in bytes.
  absl::flat_hash_map<const Value*, c10::IValue> values = {};
};

// A mask or a table may be built from next to nothing, and a small constant
// that has other readers may be copied. But what a model stores compactly, such
// as int8 codes, stays that way.
double AllowanceFor(const StoredMemory::Sources& sources) {
  const double staying = TotalBytes(sources.staying);
  if (staying + TotalBytes(sources.freed) < kNegligibleBytes)
    return kGroupBytes;
  return std::min(kGroupBytes, staying) + kNegligibleBytes;
}

class Folder {
 public:
  Folder(Graph& graph, const PassContext& context, FoldReport& report)
      : graph_(graph),
        source_(context.source),
        context_(context),
        report_(report),
        effects_(Effects::Tracking(graph)),
        stored_(graph) {}

  absl::Status FoldBlock(const Block& block) {
    for (Node* node = block.first(); node != block.output();) {
      if (const Block* taken = TakenBranch(*node);
          taken != nullptr && context_.Admit(Name(), *node)) {
        ABSL_ASSIGN_OR_RETURN(node, Inline(node, *taken));
        continue;
      }
      for (const Block* nested : node->blocks()) {
        ABSL_RETURN_IF_ERROR(FoldBlock(*nested));
      }
      FoldOrDefer(std::exchange(node, node->next()));
    }
    return absl::OkStatus();
  }

  void FoldDeferred(double& spare_bytes) {
    for (std::vector<Node*>& calls : deferred_.Groups(kNegligibleBytes)) {
      const Group group(std::move(calls));
      const StoredMemory::Sources sources = stored_.SourcesOf(group.members());
      const Outcome outcome = Evaluate(
          group, sources, std::min(AllowanceFor(sources), spare_bytes));
      if (outcome.kind == Outcome::Kind::kFoldable) {
        spare_bytes -= std::max(outcome.growth, 0.0);
        Replace(group, outcome);
      } else if (outcome.kind == Outcome::Kind::kTooLarge) {
        report_.refusals.push_back(
            {Name(), group.calls().front()->label(),
             absl::StrCat("its result would add ",
                          static_cast<int64_t>(outcome.growth / 1024),
                          " KiB to the file")});
      }
    }
  }

 private:
  static std::string Name() {
    return std::string(FrozenPass::kFoldConstants.name);
  }

  const Block* TakenBranch(const Node& node) const {
    if (!node.Has(Trait::kBranch) || node.blocks().size() != 2) {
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

  bool IsKnown(const Value* operand) const {
    return deferred_.contains(operand->node()) ||
           (AttributeValue(*operand) != nullptr &&
            effects_.IsConstant(*operand));
  }

  bool MayBecomeConstant(const Value& result) const {
    return !effects_.IsWritten(result) && !effects_.MayAliasOutput(result);
  }

  bool IsCandidate(const Node& node) const {
    if (!node.blocks().empty() || IsUnderAutocast(node)) return false;
    // An assertion that holds is of no further use.
    if (node.results().empty())
      return absl::StartsWith(node.op(), "aten._assert_");
    return IsReproducible(node) && effects_.IsPure(node) &&
           std::ranges::all_of(node.results(), [&](const Value* result) {
             return MayBecomeConstant(*result);
           });
  }

  void FoldOrDefer(Node* node) {
    if (!std::ranges::all_of(node->operands(),
                             std::bind_front(&Folder::IsKnown, this)) ||
        !IsCandidate(*node)) {
      return;
    }
    if (std::ranges::none_of(node->operands(), [&](const Value* operand) {
          return deferred_.contains(operand->node());
        })) {
      const Group alone({node});
      const Outcome outcome =
          Evaluate(alone, stored_.SourcesOf(alone.members()), kNegligibleBytes);
      if (outcome.kind == Outcome::Kind::kFoldable)
        return Replace(alone, outcome);
      if (outcome.kind == Outcome::Kind::kImpossible) return;
    }
    const Node* twin =
        context_.tests_identity ? nullptr : deferred_.FindTwin(*node);
    if (twin == nullptr) return deferred_.Add(node);
    if (!context_.Admit(Name(), *node)) return;
    for (Value* result : node->results()) {
      graph_.ReplaceUses(result, twin->result(result->index()));
    }
    Erase(node);
  }

  // Builds no tensor that is far larger than the group frees and may add.
  Outcome Evaluate(const Group& group, const StoredMemory::Sources& sources,
                   double allowance) const {
    const double freed = TotalBytes(sources.freed);
    const double room_to_work = freed + 2 * TotalBytes(sources.staying);
    Outcome outcome;
    Memory kept = sources.staying;
    absl::flat_hash_map<const Value*, size_t> reads;
    for (const Node* node : group.calls()) {
      Stack operands;
      for (const Value* operand : node->operands()) {
        const c10::IValue* constant = AttributeValue(*operand);
        operands.push_back(constant ? *constant : outcome.values.at(operand));
        // Freeing each step of a chain at once keeps the peak low.
        if (++reads[operand] == operand->uses().size()) {
          outcome.values.erase(operand);
        }
      }
      const bool yields = std::ranges::any_of(
          node->results(), std::bind_front(&Group::Yields, &group));
      const double growth = PredictBytes(*node, operands, source_) - freed;
      if (growth > allowance + (yields ? 0 : room_to_work)) {
        return {Outcome::Kind::kTooLarge, growth};
      }
      // A call that fails stays, to fail when, and if, it is reached.
      const absl::StatusOr<NodeCall> call = NodeCall::Prepare(*node, source_);
      Stack results;
      if (!call.ok() || !call->Run(operands, results).ok()) return {};
      for (const Value* result : node->results()) {
        const c10::IValue& value = results[result->index()];
        if (result->uses().empty()) continue;
        outcome.values[result] = value;
        if (!group.Yields(result)) continue;
        if (value.isTensorList()) return {Outcome::Kind::kList};
        if (!IsStorable(value)) return {};
        AddMemory(value, kept);
      }
    }
    outcome.growth = TotalBytes(kept) - TotalBytes(sources.staying) - freed;
    outcome.kind = outcome.growth <= allowance ? Outcome::Kind::kFoldable
                                               : Outcome::Kind::kTooLarge;
    return outcome;
  }

  // Last call first, so that a result has no readers but those outside.
  void Replace(const Group& group, const Outcome& outcome) {
    if (!context_.Admit(Name(), *group.calls().back())) return;
    for (auto next = group.calls().rbegin(); next != group.calls().rend();
         ++next) {
      Node* node = *next;
      Builder builder(node);
      for (Value* result : node->results()) {
        if (result->uses().empty()) continue;
        const c10::IValue& value = outcome.values.at(result);
        graph_.ReplaceUses(
            result,
            value.isTensor()
                ? builder.Constant(
                      absl::StrCat("folded_", node->op().substr(
                                                  node->op().rfind('.') + 1)),
                      MakePayload(value.toTensor().detach()))
                : *TypedLiteral(value));
      }
      Erase(node);
    }
  }

  // With the constants that nothing else reads, to keep the peak low.
  void Erase(Node* node) {
    const std::vector<Value*> operands(node->operands().begin(),
                                       node->operands().end());
    graph_.Erase(node);
    for (const Value* operand : operands) {
      Node* holder = operand->node();
      if (operand->uses().empty() && !holder->erased() &&
          holder->kind() == NodeKind::kGetAttr) {
        graph_.Erase(holder);
      }
    }
    ++report_.fired[Name()];
  }

  Graph& graph_;
  const Source* source_;
  const PassContext& context_;
  FoldReport& report_;
  const Effects effects_;
  StoredMemory stored_;
  DeferredCalls deferred_;
};

// The bytes that all the folds of constants in `graph` may add to its file.
double SpareBytes(const Graph& graph) {
  Memory weights;
  for (const Node* node : graph.AllNodes()) {
    if (node->kind() != NodeKind::kGetAttr) continue;
    if (const c10::IValue* value = AttributeValue(*node->result())) {
      AddMemory(*value, weights);
    }
  }
  return kModelBytes + kModelShare * TotalBytes(weights);
}

absl::Status FoldConstants(PassContext& context, Graph& graph,
                           FoldReport& report) {
  if (!context.spare_bytes) context.spare_bytes = SpareBytes(graph);
  Folder folder(graph, context, report);
  ABSL_RETURN_IF_ERROR(folder.FoldBlock(graph.body()));
  folder.FoldDeferred(*context.spare_bytes);
  return absl::OkStatus();
}

}  // namespace

constinit const FrozenPass FrozenPass::kFoldConstants = {
    .name = "fold_constants", .edit = FoldConstants};

}  // namespace graft
