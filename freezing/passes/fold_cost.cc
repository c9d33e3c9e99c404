#include "graft/freezing/passes/fold_cost.h"

#include <ATen/ops/empty_strided.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/model/model.h"
#include "graft/runtime/node_call.h"

namespace graft {
namespace {

Memory MemoryOf(const Node& node) {
  Memory memory;
  if (node.kind() != NodeKind::kGetAttr) return memory;
  if (const c10::IValue* value = AttributeValue(*node.result())) {
    AddMemory(*value, memory);
  }
  return memory;
}

std::optional<double> StatedBytes(const Node& call) {
  if (call.results().size() != 1 || !EffectsOf(call).aliases.empty()) {
    return std::nullopt;
  }
  const Type& type = call.result()->type();
  const std::optional<std::vector<int64_t>> sizes = type.static_sizes();
  if (!sizes || !type.dtype) return std::nullopt;
  auto bytes = static_cast<double>(c10::elementSize(ToScalarType(*type.dtype)));
  for (int64_t size : *sizes) bytes *= static_cast<double>(size);
  return bytes;
}

// Makes the call on LibTorch's meta device, whose tensors have no data.
absl::StatusOr<double> BytesOnMetaDevice(const Node& call,
                                         absl::Span<const c10::IValue> operands,
                                         const Source* source) {
  Graph scratch(call.parent()->graph().schemas());
  ABSL_ASSIGN_OR_RETURN(
      Node * copy,
      scratch.InsertCopy(scratch.body().output(), call, [&](Value* read) {
        return scratch.AddParameter(scratch.body(), "operand", read->type());
      }));
  if (call.schema()->IndexOf("device") && call.arg("device").is_literal()) {
    ABSL_RETURN_IF_ERROR(scratch.SetArgument(
        copy, "device", Symbol{Symbol::Kind::kDevice, "meta"}));
  } else if (std::ranges::none_of(operands, &c10::IValue::isTensor)) {
    return 0;
  }
  Stack stand_ins(operands.begin(), operands.end());
  for (c10::IValue& operand : stand_ins) {
    if (!operand.isTensor()) continue;
    const at::Tensor& tensor = operand.toTensor();
    operand = at::empty_strided(tensor.sizes(), tensor.strides(),
                                tensor.options().device(at::kMeta));
  }
  ABSL_ASSIGN_OR_RETURN(const NodeCall prepared,
                        NodeCall::Prepare(*copy, source));
  Stack results;
  ABSL_RETURN_IF_ERROR(prepared.Run(stand_ins, results));
  Memory given;
  for (const c10::IValue& operand : stand_ins) AddMemory(operand, given);
  Memory all = given;
  for (const c10::IValue& result : results) AddMemory(result, all);
  return TotalBytes(all) - TotalBytes(given);
}

}  // namespace

bool IsPlainTensor(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_cpu() &&
         tensor.layout() == at::kStrided && !tensor.is_quantized() &&
         !tensor.is_nested() && !tensor.is_conj() && !tensor.is_neg() &&
         !tensor._is_zerotensor();
}

void AddMemory(const c10::IValue& value, Memory& memory) {
  for (const c10::IValue& leaf : Flatten({value})) {
    if (!leaf.isTensor() || !leaf.toTensor().has_storage()) continue;
    const c10::Storage& storage = leaf.toTensor().storage();
    memory[storage.unsafeGetStorageImpl()] =
        static_cast<double>(storage.nbytes());
  }
}

double TotalBytes(const Memory& memory) {
  double total = 0;
  for (const auto& [address, bytes] : memory) total += bytes;
  return total;
}

double PredictBytes(const Node& call, absl::Span<const c10::IValue> operands,
                    const Source* source) {
  if (const std::optional<double> stated = StatedBytes(call)) return *stated;
  if (call.schema() == nullptr ||
      std::ranges::none_of(call.results(), [](const Value* result) {
        return result->type().may_be_mutable();
      })) {
    return 0;
  }
  return CatchExceptions(
             [&] { return BytesOnMetaDevice(call, operands, source); })
      .value_or(0);
}

StoredMemory::StoredMemory(Graph& graph) : graph_(graph) {
  for (Node* node : graph.AllNodes()) StoredMemory::Inserted(node);
  graph.AddListener(this);
}

StoredMemory::~StoredMemory() { graph_.RemoveListener(this); }

StoredMemory::Sources StoredMemory::SourcesOf(
    const absl::flat_hash_set<const Node*>& calls) const {
  const auto has_other_reader = [&](const Node* holder) {
    return std::ranges::any_of(holder->result()->uses(), [&](const Use& use) {
      return !calls.contains(use.user);
    });
  };
  Memory read;
  for (const Node* call : calls) {
    for (const Value* operand : call->operands()) {
      read.merge(MemoryOf(*operand->node()));
    }
  }
  Sources sources;
  for (const auto& block : read) {
    const bool stays =
        std::ranges::any_of(holders_.at(block.first), has_other_reader);
    (stays ? sources.staying : sources.freed).insert(block);
  }
  return sources;
}

void StoredMemory::Inserted(Node* node) {
  for (const auto& block : MemoryOf(*node)) holders_[block.first].insert(node);
}

void StoredMemory::Erasing(Node* node) {
  for (const auto& block : MemoryOf(*node)) holders_[block.first].erase(node);
}

}  // namespace graft
