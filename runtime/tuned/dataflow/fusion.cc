#include "graft/runtime/tuned/dataflow/fusion.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "graft/runtime/tuned/dataflow/usage.h"

namespace graft::tuned {
namespace {

// The elementwise kernel keeps a tile of each input in the first-level cache.
constexpr size_t kMaxPointwiseInputs = 6;

// Beyond this factor, or its inverse, folded weights might overflow or vanish.
constexpr float kLargestFactor = 1e9F;

// The y of `stage` for each channel, if it is finite, constant, and the same
// along every other axis.
std::optional<std::vector<float>> PerChannel(const Dataflow& dataflow,
                                             const Operation& operation,
                                             const Stage& stage, int64_t axis,
                                             int64_t channels) {
  std::vector<float> values;
  if (stage.has_input()) {
    Operand operand = operation.inputs[stage.input];
    if (dataflow.arrays[operand.array].kind != Array::Kind::kConstant ||
        operand.quantization) {
      return std::nullopt;
    }
    Geometry& geometry = operand.geometry;
    for (int64_t other = 0; other < geometry.rank(); ++other) {
      if (other == axis || geometry.sizes[other] == 1) continue;
      if (geometry.strides[other] != 0) return std::nullopt;
      geometry.sizes[other] = 1;
    }
    values = ToFloats(dataflow.ConstantView(operand));
  }
  values.resize(channels, 1);
  for (float& value : values) {
    value *= stage.scalar;
    if (!std::isfinite(value)) return std::nullopt;
  }
  return values;
}

// Likewise for the channels of `layer`, whose result `consumer` reads.
std::optional<std::vector<float>> PerChannelOf(const Layer& layer,
                                               const Dataflow& dataflow,
                                               const Operation& consumer,
                                               const Stage& stage) {
  return PerChannel(dataflow, consumer, stage,
                    layer.channel_axis(consumer.inputs.front().geometry.rank()),
                    layer.out_channels());
}

// Adds `values` to the channels of the result of `layer`, or multiplies them.
bool FoldValues(const std::vector<float>& values, bool adds, Layer& layer) {
  const int64_t channels = layer.out_channels();
  std::vector<float> bias = layer.bias.values();
  std::vector<float> factors = layer.factors.values();
  bias.resize(channels, 0);
  if (!adds) factors.resize(channels, 1);
  float largest = 0;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const float value = values[channel];
    bias[channel] = adds ? bias[channel] + value : bias[channel] * value;
    if (!std::isfinite(bias[channel])) return false;
    if (!adds) largest = std::max(largest, std::abs(factors[channel] *= value));
  }
  if (!adds && (largest > kLargestFactor || largest < 1 / kLargestFactor)) {
    return false;
  }
  layer.bias = Channels(std::move(bias));
  layer.factors = Channels(std::move(factors));
  return true;
}

// Folds `stage`, of `consumer`, into the weights and the bias of `layer`.
bool FoldIntoWeights(const Dataflow& dataflow, const Operation& consumer,
                     const Stage& stage, Layer& layer) {
  const bool adds = stage.kind == Stage::Kind::kAdd;
  if (!adds && stage.kind != Stage::Kind::kMultiply) return false;
  const auto values = PerChannelOf(layer, dataflow, consumer, stage);
  return values && FoldValues(*values, adds, layer);
}

// Makes `stage`, of `consumer`, the gains of an int8 layer: the scales that the
// next layer wants for its channels.
bool TakeAsGains(const Dataflow& dataflow, const Operation& consumer,
                 const Stage& stage, Operation& operation) {
  auto* layer = operation.As<Layer>();
  if (layer == nullptr || !operation.inputs.front().quantization ||
      layer->weight.is_grouped() || stage.kind != Stage::Kind::kMultiply) {
    return false;
  }
  auto gains = PerChannelOf(*layer, dataflow, consumer, stage);
  if (!gains || !absl::c_all_of(*gains, [](float gain) {
        return gain > 1 / kLargestFactor && gain < kLargestFactor;
      })) {
    return false;
  }
  layer->gains = Channels(*std::move(gains));
  return true;
}

// A layer without gains finishes in registers. They can go in front of a clamp
// whose bounds are zero, or lie beyond what the result is rounded to anyway.
void MoveGainsIntoWeights(Operation& operation) {
  auto* layer = operation.As<Layer>();
  if (layer == nullptr || layer->gains.empty() || !operation.quantization ||
      operation.stages.size() != 1 ||
      operation.stages.front().kind != Stage::Kind::kActivation) {
    return;
  }
  kernels::Activation& clamp = operation.stages.front().activation;
  const kernels::Quantization& rounding = *operation.quantization;
  const float steps =
      std::ranges::min(layer->gains.values()) * rounding.inverse();
  const auto level = [&](float bound) {
    return std::nearbyint(bound * steps) +
           static_cast<float>(rounding.zero_point);
  };
  if (clamp.kind != kernels::Activation::Kind::kClamp || clamp.min > 0 ||
      clamp.max <= 0 || level(clamp.max) < static_cast<float>(rounding.max) ||
      (clamp.min < 0 && level(clamp.min) > static_cast<float>(rounding.min)) ||
      !FoldValues(layer->gains.values(), /*adds=*/false, *layer)) {
    return;
  }
  layer->gains = {};
  const kernels::Activation none;
  clamp = {.min = clamp.min < 0 ? none.min : 0};
}

// True if the kernel of `operation` can go on to apply `stage`, of `consumer`,
// after the stage `last`, which may be null.
bool CanAppend(const Operation& operation, const Stage* last,
               const Operation& consumer, const Stage& stage) {
  if (operation.As<Pointwise>() != nullptr) {
    return !stage.has_input() || operation.inputs.size() < kMaxPointwiseInputs;
  }
  if (operation.As<Layer>() == nullptr) return false;
  if (stage.kind == Stage::Kind::kActivation) {
    return last == nullptr || last->kind != Stage::Kind::kActivation;
  }
  return last == nullptr && stage.kind == Stage::Kind::kAdd &&
         stage.commutes() && !consumer.inputs[stage.input].geometry.Repeats();
}

// True if `operand` shows each element of the result of `producer` where the
// kernel can put it.
bool SeesWholeResult(const Dataflow& dataflow, const Operation& producer,
                     const Operand& operand) {
  const Geometry& result = dataflow.arrays[operand.array].geometry;
  const Geometry& seen = operand.geometry;
  if (seen.SameAs(result)) return true;
  // To a linear layer, it is all one how its rows are grouped.
  const auto* layer = producer.As<Layer>();
  return layer != nullptr && layer->slides.empty() && producer.stages.empty() &&
         result.IsContiguous() && seen.IsContiguous() && seen.rank() > 0 &&
         seen.count() == result.count() &&
         seen.sizes.back() == result.sizes.back();
}

// One operation that does both a consumer and what makes its first input.
struct Join {
  const Operation* producer;
  // Without the producer's stages and nodes, which grow along a chain: copying
  // them at each link would take quadratic time and memory.
  Operation rest;

  bool is_layer() const { return rest.As<Layer>() != nullptr; }
};

std::optional<Join> Joined(const Dataflow& dataflow, const Usage& usage,
                           const Operation& consumer) {
  const Operand& link = consumer.inputs.front();
  const Operation* producer = usage.exclusive_producer(link);
  if (producer == nullptr || producer->quantization || link.quantization ||
      !SeesWholeResult(dataflow, *producer, link)) {
    return std::nullopt;
  }
  // Whatever can round its result can at least take in a quantize.
  if (!producer->TakesIntegers()) return std::nullopt;
  Operation joined{.what = producer->what,
                   .inputs = producer->inputs,
                   .outputs = consumer.outputs,
                   .quantization = consumer.quantization,
                   .nodes = consumer.nodes,
                   .swapped = producer->swapped || consumer.swapped};
  const Stage* last =
      producer->stages.empty() ? nullptr : &producer->stages.back();
  auto* layer = joined.As<Layer>();
  for (Stage stage : consumer.stages) {
    if (layer != nullptr && !layer->gains.empty()) return std::nullopt;
    if (layer != nullptr &&
        (last == nullptr ? FoldIntoWeights(dataflow, consumer, stage, *layer)
                         : TakeAsGains(dataflow, consumer, stage, joined))) {
      continue;
    }
    if (!CanAppend(joined, last, consumer, stage)) return std::nullopt;
    if (stage.has_input()) {
      stage.input = joined.AddInput(consumer.inputs[stage.input]);
    }
    last = &joined.stages.emplace_back(stage);
  }
  return Join{producer, std::move(joined)};
}

// Moves the elements of `front` in front of those of `back`.
template <typename Vector>
void Prepend(Vector& front, Vector& back) {
  absl::c_copy(back, std::back_inserter(front));
  back = std::exchange(front, {});
}

bool IsOneByOne(const Layer& layer) {
  return layer.slides.size() == 2 && layer.groups == 1 && !layer.transposed &&
         absl::c_all_of(layer.slides, [](const kernels::Slide& slide) {
           return slide.size == 1 && slide.stride == 1 &&
                  slide.pad_before == 0 && slide.pad_after == 0;
         });
}

bool IsSame(const Operand& a, const Operand& b) {
  return a.array == b.array && a.geometry.SameAs(b.geometry) &&
         !a.quantization && !b.quantization;
}

}  // namespace

void ExtendConcatenations(Dataflow& dataflow) {
  // By the array that it starts with: the last concatenation, as it was.
  absl::flat_hash_map<int, Operation> latest;
  for (Operation& operation : dataflow.operations) {
    const auto* concat = operation.As<Concat>();
    if (concat == nullptr || operation.quantization) continue;
    std::vector<Operand>& parts = operation.inputs;
    const Operation earlier =
        std::exchange(latest[parts.front().array], operation);
    const auto shared = std::ssize(earlier.inputs);
    if (shared < 2 || shared >= std::ssize(parts) ||
        earlier.As<Concat>()->axis != concat->axis ||
        !std::equal(earlier.inputs.begin(), earlier.inputs.end(), parts.begin(),
                    IsSame)) {
      continue;
    }
    parts.erase(parts.begin() + 1, parts.begin() + shared);
    parts.front() = dataflow.Whole(earlier.outputs.front());
  }
}

void FuseElementwise(Dataflow& dataflow) {
  const Usage usage(dataflow);
  for (Operation& operation : dataflow.operations) {
    if (operation.As<Pointwise>() == nullptr) continue;
    // Either operand of a commutative stage will do. A layer is the better
    // host, since the chain that makes the other may then end in it too.
    std::optional<Join> joined = Joined(dataflow, usage, operation);
    if ((!joined || !joined->is_layer()) && !operation.stages.empty() &&
        operation.stages.front().commutes()) {
      Operation swapped = operation;
      std::swap(swapped.inputs.front(),
                swapped.inputs[swapped.stages.front().input]);
      swapped.swapped = true;
      std::optional<Join> other = Joined(dataflow, usage, swapped);
      if (other && (!joined || other->is_layer())) {
        joined = std::move(other);
      }
    }
    if (!joined) continue;
    // It stays in the consumer's place, where all of its inputs exist. Nothing
    // reads the producer any more.
    Operation& producer =
        dataflow.operations[joined->producer - dataflow.operations.data()];
    operation = std::move(joined->rest);
    Prepend(producer.stages, operation.stages);
    Prepend(producer.nodes, operation.nodes);
    producer.what = Copy();  // Frees a layer's bias.
  }
  RemoveDeadOperations(dataflow);
  absl::c_for_each(dataflow.operations, MoveGainsIntoWeights);
}

void FuseGates(Dataflow& dataflow) {
  const Usage usage(dataflow);
  const auto is_gate = [](const Operand& operand) {
    return operand.geometry.strides[2] == 0 && operand.geometry.strides[3] == 0;
  };
  for (Operation& operation : dataflow.operations) {
    auto* layer = operation.As<Layer>();
    if (layer == nullptr || !IsOneByOne(*layer)) continue;
    const Operand& link = operation.inputs.front();
    if (link.geometry.rank() != 4) continue;
    const Operation* product = usage.exclusive_producer(link);
    if (product == nullptr || product->As<Pointwise>() == nullptr ||
        product->quantization || product->stages.size() != 1 ||
        product->stages.front().kind != Stage::Kind::kMultiply ||
        !product->stages.front().commutes() ||
        !SeesWholeResult(dataflow, *product, link)) {
      continue;
    }
    Operand source = product->inputs[0];
    Operand gate = product->inputs[1];
    if (is_gate(source)) std::swap(source, gate);
    if (!is_gate(gate) || source.quantization || gate.quantization) continue;
    gate.geometry.sizes[2] = gate.geometry.sizes[3] = 1;
    operation.inputs.front() = std::move(source);
    layer->gate_input = operation.AddInput(std::move(gate));
    absl::c_copy(product->nodes, std::back_inserter(operation.nodes));
  }
  RemoveDeadOperations(dataflow);
}

}  // namespace graft::tuned
