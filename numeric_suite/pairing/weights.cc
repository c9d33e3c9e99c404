#include "graft/numeric_suite/pairing/weights.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/class_type.h>
#include <ATen/core/function.h>
#include <ATen/core/ivalue.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "graft/ir/builder.h"
#include "graft/ir/dead_code.h"
#include "graft/ir/effects.h"
#include "graft/ir/graph.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/pairing/operators.h"
#include "graft/ops/groups.h"
#include "graft/ops/quantization.h"
#include "graft/ops/stems.h"
#include "graft/quant_patterns/layer_role.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/runtime/node_call.h"
#include "graft/weights/encoded_weight.h"

namespace graft::pairing {
namespace {

// On the get_attr of a weight that DequantizeWeights() has widened.
constexpr char kStoredKey[] = "stored_dtype";
constexpr char kGroupedBitsKey[] = "grouped_bits";
constexpr int64_t kLikenessSamples = 4096;
constexpr int64_t kPrunedSamples = 32;

// LibTorch's packed parameters show their tensors only in their saved state.
void Collect(const c10::IValue& value, Weights& weights) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined() || tensor.dim() < 2) return;
    if (!tensor.is_quantized() && !tensor.is_floating_point()) return;
    weights.stored = ToDType(tensor.scalar_type()).value_or(DType::kInt8);
    weights.matrices.push_back(tensor.is_quantized() ? tensor.dequantize()
                                                     : tensor);
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) Collect(item, weights);
  } else if (value.isTuple()) {
    for (const c10::IValue& item : value.toTupleRef().elements()) {
      Collect(item, weights);
    }
  } else if (value.isCustomClass()) {
    torch::jit::Function* state =
        value.toObjectRef().type()->findMethod("__getstate__");
    if (state != nullptr) Collect((*state)({value}), weights);
  }
}

void Collect(const Value& value, Weights& weights) {
  const Node& node = *value.node();
  if (node.op() == "prim.ListConstruct") {
    for (const Value* item : node.operands()) Collect(*item, weights);
    // A scripted LSTM gathers its packed cells one by one.
    std::vector<const Node*> appends;
    for (const Use& use : value.uses()) {
      if (use.user->op() == "aten.append" && use.operand == 0) {
        appends.push_back(use.user);
      }
    }
    absl::c_sort(appends,
                 [](const Node* a, const Node* b) { return a->IsBefore(*b); });
    for (const Node* append : appends) {
      const Value* item = append->arg(1).value();
      if (item != nullptr && AttributeValue(*item) != nullptr) {
        Collect(*item, weights);
      }
    }
  }
  const c10::IValue* content = AttributeValue(value);
  if (content == nullptr) return;
  Collect(*content, weights);
  if (const auto stored = node.metadata().find(kStoredKey);
      stored != node.metadata().end()) {
    weights.stored = DTypeFromName(stored->second).value_or(weights.stored);
  }
  if (const auto bits = node.metadata().find(kGroupedBitsKey);
      bits != node.metadata().end()) {
    weights.grouped_bits = bits->second == "4" ? 4 : 8;
  }
}

void DecodeGroupedWeights(Graph& graph) {
  const Effects effects(graph);
  std::vector<std::pair<Node*, EncodedWeight>> found;
  for (Node* node : graph.AllNodes()) {
    if (!AsGroupedMatrix(*node) || effects.IsWritten(*node->result())) continue;
    // Only the last call of each spelling.
    if (absl::c_all_of(node->result()->uses(), [](const Use& use) {
          return AsGroupedMatrix(*use.user).has_value();
        })) {
      continue;
    }
    std::optional<EncodedWeight> weight =
        ReadEncodedWeight(*node, [&](const Argument& argument) {
          return ConstantTensor(argument, effects);
        });
    if (weight) found.emplace_back(node, *std::move(weight));
  }
  for (const auto& [node, weight] : found) {
    Value* constant = Builder(node).Constant(node->result()->name(),
                                             MakePayload(weight.ToFloat()));
    Node::Metadata& notes = constant->node()->metadata();
    notes[kStoredKey] = DTypeName(DType::kInt8);
    notes[kGroupedBitsKey] =
        weight.encoding == GroupedEncoding(4, weight.encoding.group_size) ? "4"
                                                                          : "8";
    graph.ReplaceUses(node->result(), constant);
  }
  if (!found.empty()) EliminateDeadCode(graph);
}

bool WidensHalves(const c10::IValue& from, const c10::IValue& to) {
  return from.isTensor() && to.isTensor() &&
         from.toTensor().is_floating_point() &&
         from.toTensor().element_size() < to.toTensor().element_size();
}

bool HaveOneShape(const Weights& a, const Weights& b) {
  return !a.empty() &&
         std::ranges::equal(a.matrices, b.matrices, {}, &at::Tensor::sizes,
                            &at::Tensor::sizes);
}

// The axis along which the first matrices differ, if they do along just one.
std::optional<int64_t> PrunedAxis(const Weights& a, const Weights& b) {
  if (a.empty() || b.empty()) return std::nullopt;
  const at::Tensor& x = a.matrices[0];
  const at::Tensor& y = b.matrices[0];
  if (x.dim() != y.dim() || x.numel() == 0 || y.numel() == 0) {
    return std::nullopt;
  }
  std::optional<int64_t> found;
  for (int64_t axis = 0; axis < x.dim(); ++axis) {
    if (x.size(axis) == y.size(axis)) continue;
    if (found) return std::nullopt;
    found = axis;
  }
  return found;
}

}  // namespace

absl::Status DequantizeWeights(Model& model) {
  struct Known {
    c10::IValue value;
    std::optional<DType> stored;  // Set from the dequantize onwards.
  };
  Graph& graph = model.graph();
  DecodeGroupedWeights(graph);
  const Effects effects(graph);
  absl::flat_hash_map<const Value*, Known> known;
  std::vector<Value*> widened;
  for (Node* node : graph.AllNodes()) {
    if (node->results().size() != 1) continue;
    Value* result = node->result();
    if (const c10::IValue* constant = AttributeValue(*result)) {
      if (effects.IsConstant(*result)) known[result] = {.value = *constant};
      continue;
    }
    if (node->kind() != NodeKind::kCallFunction || node->operands().empty() ||
        !(IsConversion(*node) || IsView(*node)) || effects.IsWritten(*result) ||
        !known.contains(node->operands()[0])) {
      continue;
    }
    Stack operands;
    for (const Value* operand : node->operands()) {
      if (known.contains(operand)) {
        operands.push_back(known[operand].value);
      } else if (IsRounding(*node) && AttributeValue(*operand) != nullptr) {
        // The state of a fake quantize, which sees the same weight each time.
        operands.push_back(DeepCopy({*AttributeValue(*operand)})[0]);
      }
    }
    if (operands.size() != node->operands().size()) continue;
    ABSL_ASSIGN_OR_RETURN(const NodeCall call,
                          NodeCall::Prepare(*node, model.source()));
    Stack results;
    ABSL_RETURN_IF_ERROR(call.Run(operands, results));
    std::optional<DType> stored = known[node->operands()[0]].stored;
    if (IsDequantize(*node)) {
      stored = TypeOf(operands[0]).dtype;
    } else if (IsRounding(*node)) {
      stored = DType::kInt8;
    } else if (!stored && WidensHalves(operands[0], results[0])) {
      stored = TypeOf(operands[0]).dtype;
    }
    known[result] = {.value = std::move(results[0]), .stored = stored};
    if (stored) widened.push_back(result);
  }
  for (Value* value : widened) {
    const Known& weight = known[value];
    Value* constant = Builder(value->node())
                          .Constant(value->name(), MakePayload(weight.value));
    constant->node()->metadata()[kStoredKey] = DTypeName(*weight.stored);
    graph.ReplaceUses(value, constant);
  }
  if (!widened.empty()) EliminateDeadCode(graph);
  return absl::OkStatus();
}

Weights WeightsOf(const Node& node, const PatternTable& patterns) {
  Weights weights;
  const auto collect = [&](const Value* value) { Collect(*value, weights); };
  const std::optional<WeightedLayer> layer = AsWeightedLayer(node, patterns);
  if (IsQuantizedKernel(node)) {
    // Its other constants, such as an initial state, are plain tensors.
    for (const Value* operand : node.operands()) {
      if (!operand->type().is_tensor()) collect(operand);
    }
    if (weights.stored == DType::kFloat32) weights.stored = DType::kFloat16;
  } else if (layer) {
    layer->weight().ForEachValue(collect);
    if (const auto state = layer->layout.state_weight)
      node.arg(*state).ForEachValue(collect);
    if (layer->is(WeightedLayer::Kind::kMatrixProduct)) {
      for (at::Tensor& matrix : weights.matrices) matrix = matrix.mT();
    }
  } else if (absl::StartsWith(Stems(node).front(), "embedding")) {
    node.arg(0).ForEachValue(collect);
  }
  // LibTorch packs the weight of a 1-D convolution as that of a 2-D one.
  if (IsQuantizedKernel(node) && absl::StrContains(node.op(), "1d")) {
    for (at::Tensor& matrix : weights.matrices) {
      if (matrix.dim() == 4) matrix = matrix.squeeze(2);
    }
  }
  return weights;
}

std::optional<double> Likeness(const Weights& a, const Weights& b) {
  if (!HaveOneShape(a, b)) return std::nullopt;
  const auto sample = [](const at::Tensor& matrix) {
    const int64_t step = 1 + (matrix.numel() / kLikenessSamples);
    return matrix.slice(0, 0, matrix.size(0), step)
        .to(at::kDouble)
        .nan_to_num(0, 0, 0)
        .flatten();
  };
  const at::Tensor x = sample(a.matrices[0]);
  const at::Tensor y = sample(b.matrices[0]);
  const double norms = x.norm().mul(y.norm()).item<double>();
  if (norms == 0) return x.equal(y) ? 1 : 0;
  return x.dot(y).item<double>() / norms;
}

std::optional<double> PrunedLikeness(const Weights& a, const Weights& b) {
  const std::optional<int64_t> axis = PrunedAxis(a, b);
  if (!axis) return std::nullopt;
  const auto channels = [&](const Weights& weights) {
    const at::Tensor rows = weights.matrices[0]
                                .movedim(*axis, 0)
                                .flatten(1)
                                .to(at::kFloat)
                                .nan_to_num(0, 0, 0);
    return rows.div(rows.norm(2, 1, /*keepdim=*/true).clamp_min(1e-30));
  };
  at::Tensor fewer = channels(a);
  at::Tensor more = channels(b);
  if (fewer.size(0) > more.size(0)) std::swap(fewer, more);
  fewer =
      fewer.slice(0, 0, fewer.size(0), 1 + (fewer.size(0) / kPrunedSamples));
  return fewer.mm(more.t()).amax(1).mean().item<double>();
}

bool AreComparable(const Weights& a, const Weights& b) {
  return HaveOneShape(a, b) || PrunedAxis(a, b).has_value();
}

}  // namespace graft::pairing
