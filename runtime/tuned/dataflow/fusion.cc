#include "graft/runtime/tuned/dataflow/fusion.h"

#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"

namespace graft::tuned {
namespace {

// The elementwise kernel keeps a tile of each input in the first-level cache.
constexpr size_t kMaxPointwiseInputs = 6;

// Who makes each array, and how often it is read.
class Usage {
 public:
  explicit Usage(Dataflow& dataflow)
      : producers_(dataflow.arrays.size()), reads_(dataflow.arrays.size()) {
    for (size_t array = 0; array < reads_.size(); ++array) {
      reads_[array] = dataflow.arrays[array].escapes ? 1 : 0;
    }
    for (Operation& operation : dataflow.operations) {
      for (const Operand& input : operation.inputs) ++reads_[input.array];
      for (const int output : operation.outputs) {
        producers_[output] = &operation;
      }
    }
  }

  Operation* producer(const Operand& operand) const {
    return producers_[operand.array];
  }
  // The producer, if `operand` is all that reads it.
  Operation* exclusive_producer(const Operand& operand) const {
    return reads_[operand.array] == 1 ? producer(operand) : nullptr;
  }

 private:
  std::vector<Operation*> producers_;
  std::vector<int> reads_;
};

// `view` looks into the result of an elementwise operation. Returns the same
// view of `source`, which is an input of that operation.
std::optional<Operand> ViewOfSource(const Dataflow& dataflow,
                                    const Operand& view, Operand source) {
  std::optional<Geometry> geometry = Restride(
      view.geometry, dataflow.arrays[view.array].geometry, source.geometry);
  if (!geometry) return std::nullopt;
  source.geometry = *std::move(geometry);
  return source;
}

bool OnlyDequantizes(const Operation* operation) {
  return operation != nullptr && operation->As<Pointwise>() != nullptr &&
         operation->stages.empty() && !operation->quantization &&
         operation->inputs.front().quantization;
}

// The fallback that makes `operand`, if it calls `target`.
const Operation* FallbackTo(absl::string_view target, const Usage& usage,
                            const Operand& operand) {
  const Operation* producer = usage.producer(operand);
  return producer != nullptr && producer->As<Fallback>() != nullptr &&
                 producer->nodes.front()->target() == target
             ? producer
             : nullptr;
}

// Gives `operation`, a layer, the floats from before a dynamic quantize and
// dequantize pair, and the pair's parameters.
void AbsorbDynamicPair(const Dataflow& dataflow, const Usage& usage,
                       Operation& operation) {
  const Operation* dequantize =
      FallbackTo("quantized_decomposed.dequantize_per_tensor.tensor", usage,
                 operation.inputs.front());
  if (dequantize == nullptr) return;
  const Operation* quantize =
      FallbackTo("quantized_decomposed.quantize_per_tensor.tensor", usage,
                 dequantize->inputs.front());
  if (quantize == nullptr) return;

  for (const int i : {1, 2}) {
    const Operand& first = quantize->inputs[i];
    const Operand& second = dequantize->inputs[i];
    if (first.array != second.array ||
        !first.geometry.SameAs(second.geometry)) {
      return;
    }
  }
  const Node& node = *quantize->nodes.front();
  const std::optional<int64_t> min = node.arg("quant_min").AsInt();
  const std::optional<int64_t> max = node.arg("quant_max").AsInt();
  // Only a chosen zero point is known to lie between the bounds.
  const Operation* choice = FallbackTo(
      "quantized_decomposed.choose_qparams.tensor", usage, quantize->inputs[2]);
  const Array& integers = dataflow.arrays[quantize->outputs.front()];
  if (!min || !max || choice == nullptr ||
      choice->nodes.front()->arg(1).AsInt() != min ||
      choice->nodes.front()->arg(2).AsInt() != max ||
      c10::elementSize(integers.dtype) != 1 ||
      dataflow.arrays[quantize->inputs.front().array].dtype != at::kFloat) {
    return;
  }
  std::optional<Operand> source = ViewOfSource(
      dataflow, operation.inputs.front(), dequantize->inputs.front());
  if (source) source = ViewOfSource(dataflow, *source, quantize->inputs[0]);
  if (!source) return;

  operation.inputs.front() = *std::move(source);
  operation.As<Layer>()->dynamic_range = {
      .scale_input = operation.AddInput(quantize->inputs[1]),
      .zero_point_input = operation.AddInput(quantize->inputs[2]),
      .min = static_cast<int32_t>(*min),
      .max = static_cast<int32_t>(*max)};
}

// The y of `stage` for each channel, if it is finite, constant, and the same
// along every other axis.
std::optional<std::vector<float>> PerChannel(const Dataflow& dataflow,
                                             const Operation& operation,
                                             const Stage& stage, int64_t axis,
                                             int64_t channels) {
  std::vector<float> values(channels, 1);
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
  for (float& value : values) {
    value *= stage.scalar;
    if (!std::isfinite(value)) return std::nullopt;
  }
  return values;
}

// Folds `stage`, of `consumer`, into the weights and the bias of `layer`.
bool FoldIntoWeights(const Dataflow& dataflow, const Operation& consumer,
                     const Stage& stage, Layer& layer) {
  const bool adds = stage.kind == Stage::Kind::kAdd;
  if (!adds && stage.kind != Stage::Kind::kMultiply) return false;
  const int64_t channels = layer.out_channels();
  const std::optional<std::vector<float>> values = PerChannel(
      dataflow, consumer, stage,
      layer.channel_axis(consumer.inputs.front().geometry.rank()), channels);
  if (!values) return false;
  layer.bias.resize(channels, 0);
  if (!adds) layer.factors.resize(channels, 1);
  for (int64_t channel = 0; channel < channels; ++channel) {
    if (adds) {
      layer.bias[channel] += (*values)[channel];
    } else {
      layer.factors[channel] *= (*values)[channel];
      layer.bias[channel] *= (*values)[channel];
    }
  }
  return true;
}

// True if the kernel of `operation` can go on to apply `stage`, of `consumer`.
bool CanAppend(const Operation& operation, const Operation& consumer,
               const Stage& stage) {
  if (operation.As<Pointwise>() != nullptr) {
    return !stage.has_input() || operation.inputs.size() < kMaxPointwiseInputs;
  }
  if (operation.As<Layer>() == nullptr) return false;
  if (stage.kind == Stage::Kind::kActivation) {
    return operation.stages.empty() ||
           operation.stages.back().kind != Stage::Kind::kActivation;
  }
  return operation.stages.empty() && stage.kind == Stage::Kind::kAdd &&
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

// One operation that does both `consumer` and what makes its first input.
std::optional<Operation> Joined(const Dataflow& dataflow, const Usage& usage,
                                const Operation& consumer) {
  const Operand& link = consumer.inputs.front();
  const Operation* producer = usage.exclusive_producer(link);
  if (producer == nullptr || producer->quantization || link.quantization ||
      !SeesWholeResult(dataflow, *producer, link)) {
    return std::nullopt;
  }
  if (producer->As<Pointwise>() == nullptr &&
      producer->As<Layer>() == nullptr && producer->As<Pooling>() == nullptr &&
      producer->As<Concat>() == nullptr) {
    return std::nullopt;
  }
  Operation joined = *producer;
  auto* layer = joined.As<Layer>();
  for (Stage stage : consumer.stages) {
    if (layer != nullptr && joined.stages.empty() &&
        FoldIntoWeights(dataflow, consumer, stage, *layer)) {
      continue;
    }
    if (!CanAppend(joined, consumer, stage)) return std::nullopt;
    if (stage.has_input()) {
      stage.input = joined.AddInput(consumer.inputs[stage.input]);
    }
    joined.stages.push_back(stage);
  }
  joined.outputs = consumer.outputs;
  joined.quantization = consumer.quantization;
  joined.swapped |= consumer.swapped;
  absl::c_copy(consumer.nodes, std::back_inserter(joined.nodes));
  return joined;
}

bool IsOneByOne(const Layer& layer) {
  return layer.slides.size() == 2 && layer.groups == 1 && !layer.transposed &&
         absl::c_all_of(layer.slides, [](const kernels::Slide& slide) {
           return slide.size == 1 && slide.stride == 1 &&
                  slide.pad_before == 0 && slide.pad_after == 0;
         });
}

}  // namespace

void ReadIntegersDirectly(Dataflow& dataflow, bool everywhere) {
  const Usage usage(dataflow);
  for (Operation& operation : dataflow.operations) {
    const auto* layer = operation.As<Layer>();
    const bool reads_integers = operation.As<Pointwise>() != nullptr ||
                                operation.As<Pooling>() != nullptr ||
                                operation.As<Concat>() != nullptr;
    if (layer == nullptr && !(everywhere && reads_integers)) continue;
    for (Operand& input : operation.inputs) {
      const Operation* producer = usage.producer(input);
      if (!OnlyDequantizes(producer)) continue;
      input = ViewOfSource(dataflow, input, producer->inputs.front())
                  .value_or(input);
      // The bounds that dequantize is told are a claim; these are a fact.
      const Operation* quantizer = usage.producer(input);
      if (input.quantization && quantizer != nullptr &&
          quantizer->quantization) {
        input.quantization->min = quantizer->quantization->min;
        input.quantization->max = quantizer->quantization->max;
      }
    }
    if (layer != nullptr && layer->slides.empty() &&
        layer->weight.SymmetricScales()) {
      AbsorbDynamicPair(dataflow, usage, operation);
    }
  }
  RemoveDeadOperations(dataflow);
}

void FuseElementwise(Dataflow& dataflow) {
  const Usage usage(dataflow);
  for (Operation& operation : dataflow.operations) {
    if (operation.As<Pointwise>() == nullptr) continue;
    // Either operand of a commutative stage will do. A layer is the better
    // host, since the chain that makes the other may then end in it too.
    std::optional<Operation> joined = Joined(dataflow, usage, operation);
    if ((!joined || joined->As<Layer>() == nullptr) &&
        !operation.stages.empty() && operation.stages.front().commutes()) {
      Operation swapped = operation;
      std::swap(swapped.inputs.front(),
                swapped.inputs[swapped.stages.front().input]);
      swapped.swapped = true;
      std::optional<Operation> other = Joined(dataflow, usage, swapped);
      if (other && (!joined || other->As<Layer>() != nullptr)) {
        joined = std::move(other);
      }
    }
    // It stays in the consumer's place, where all of its inputs exist.
    if (joined) operation = *std::move(joined);
  }
  RemoveDeadOperations(dataflow);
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
