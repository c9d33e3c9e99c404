#include "graft/runtime/tuned/operators/integers.h"

#include <ATen/ops/tensor.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/ops/quantization.h"
#include "graft/runtime/tuned/dataflow/usage.h"
#include "graft/runtime/tuned/operators/quantization.h"

namespace graft::tuned {
namespace {

// `view` looks into the result of an elementwise operation. Returns the same
// view of `source`, which is an input of that operation.
std::optional<Operand> ViewOfSource(const Dataflow& dataflow,
                                    const Operand& view, Operand source) {
  const Geometry& result = dataflow.arrays[view.array].geometry;
  if (source.geometry.sizes != result.sizes) return std::nullopt;
  std::optional<Geometry> geometry =
      Restride(view.geometry, result, source.geometry);
  if (!geometry) return std::nullopt;
  source.geometry = *std::move(geometry);
  return source;
}

void AbsorbDequantize(const Dataflow& dataflow, const Usage& usage,
                      Operand& input) {
  const Operation* dequantize = usage.producer(input);
  if (dequantize == nullptr || dequantize->As<Pointwise>() == nullptr ||
      !dequantize->stages.empty() || dequantize->quantization) {
    return;
  }
  std::optional<Operand> integers =
      ViewOfSource(dataflow, input, dequantize->inputs.front());
  if (!integers || !integers->quantization) return;
  input = *std::move(integers);
  // The bounds that dequantize is told are a claim; these are a fact.
  const Operation* quantize = usage.producer(input);
  if (quantize != nullptr && quantize->quantization) {
    input.quantization->min = quantize->quantization->min;
    input.quantization->max = quantize->quantization->max;
  }
}

// The fallback that makes `operand`, or null.
const Operation* FallbackTo(const Usage& usage, const Operand& operand) {
  const Operation* producer = usage.producer(operand);
  return producer != nullptr && producer->As<Fallback>() != nullptr ? producer
                                                                    : nullptr;
}

// A quantize and a dequantize whose parameters are chosen on each call.
struct DynamicPair {
  const Operation* quantize;  // Of the floats, the scale and the zero point.
  Operand floats;             // As the reader of the pair sees them.
  int32_t min;
  int32_t max;
};

// Only parameters that a range choice makes are known to lie between the
// bounds.
std::optional<DynamicPair> FindPair(const Dataflow& dataflow,
                                    const Usage& usage, const Operand& read,
                                    Encoding::Granularity granularity) {
  const Operation* dequantize = FallbackTo(usage, read);
  if (dequantize == nullptr || dequantize->inputs.size() != 3)
    return std::nullopt;
  const Operation* quantize = FallbackTo(usage, dequantize->inputs.front());
  if (quantize == nullptr || quantize->inputs.size() != 3) return std::nullopt;
  const Operation* choice = FallbackTo(usage, quantize->inputs[1]);
  if (choice == nullptr || choice->outputs.size() != 2) return std::nullopt;
  const std::optional<Coding> decoding =
      AsDequantize(*dequantize->nodes.front());
  const std::optional<Coding> encoding = AsQuantize(*quantize->nodes.front());
  const std::optional<RangeChoice> range =
      AsRangeChoice(*choice->nodes.front());
  if (!decoding || !encoding || !range ||
      decoding->encoding.granularity != granularity ||
      encoding->encoding.granularity != granularity ||
      range->encoding.granularity != granularity) {
    return std::nullopt;
  }
  const IntegerGrid& grid = encoding->encoding.grid;
  const IntegerGrid& chosen_for = range->encoding.grid;
  if (granularity == Encoding::Granularity::kTensor &&
      (chosen_for.symmetric || chosen_for.min != grid.min ||
       chosen_for.max != grid.max)) {
    return std::nullopt;
  }
  for (const int i : {0, 1}) {
    const Operand chosen = dataflow.Whole(choice->outputs[i]);
    for (const Operation* half : {quantize, dequantize}) {
      const Operand& given = half->inputs[1 + i];
      if (given.array != chosen.array ||
          !given.geometry.SameAs(chosen.geometry)) {
        return std::nullopt;
      }
    }
  }
  const std::optional<IntegerGrid> whole = IntegerGrid::Whole(grid.dtype);
  std::optional<Operand> floats =
      ViewOfSource(dataflow, read, dequantize->inputs.front());
  if (floats)
    floats = ViewOfSource(dataflow, *floats, quantize->inputs.front());
  if (!floats || dataflow.arrays[floats->array].dtype != at::kFloat || !whole ||
      grid.min < whole->min || grid.min >= grid.max || grid.max > whole->max) {
    return std::nullopt;
  }
  return DynamicPair{quantize, *std::move(floats),
                     static_cast<int32_t>(grid.min),
                     static_cast<int32_t>(grid.max)};
}

// True for the layers of graft's dense integer kernel.
bool RoundsItsOwnSource(const Layer& layer) {
  return !layer.transposed && layer.groups == 1 && layer.slides.size() <= 2 &&
         !layer.integer_scales.empty();
}

// A layer with grouped weights rounds its own source, if it reads whole rows
// and each block meets whole groups, or each group whole blocks.
void AbsorbBlockRounding(const Dataflow& dataflow, const Usage& usage,
                         Operation& operation) {
  Layer& layer = *operation.As<Layer>();
  Operand& read = operation.inputs.front();
  const Operation* rounding = usage.producer(read);
  const int64_t block = rounding == nullptr ? 0 : BlockSizeOf(*rounding);
  if (block == 0) return;
  const int64_t group = layer.weight.encoding.group_size;
  const Geometry& rounded = dataflow.arrays[read.array].geometry;
  // A layout in which each element's address is its column.
  Geometry columns{.sizes = rounded.sizes, .strides = Dims(rounded.rank(), 0)};
  columns.strides.back() = 1;
  const std::optional<Geometry> seen =
      Restride(read.geometry, rounded, columns);
  std::optional<Operand> floats =
      ViewOfSource(dataflow, read, rounding->inputs.front());
  if (!floats || !seen || seen->strides.back() != 1 ||
      seen->sizes.back() != rounded.sizes.back() ||
      std::max(block, group) % std::min(block, group) != 0) {
    return;
  }
  read = *std::move(floats);
  layer.block_size = block;
}

void AbsorbPerTensorPair(const Dataflow& dataflow, const Usage& usage,
                         Operation& operation) {
  const std::optional<DynamicPair> pair =
      FindPair(dataflow, usage, operation.inputs.front(),
               Encoding::Granularity::kTensor);
  if (!pair) return;
  operation.inputs.front() = pair->floats;
  operation.As<Layer>()->dynamic_range = {
      .scale_input = operation.AddInput(pair->quantize->inputs[1]),
      .zero_point_input = operation.AddInput(pair->quantize->inputs[2]),
      .min = pair->min,
      .max = pair->max};
}

// With a symmetric scale s for each row, a linear layer is
//   round(x * (1 / s)) w * s + bias.
// Returns the operations for that, or none if `linear` is not such a layer.
std::vector<Operation> SplitPerToken(Dataflow& dataflow, const Usage& usage,
                                     const Operation& linear) {
  const std::optional<DynamicPair> pair = FindPair(
      dataflow, usage, linear.inputs.front(), Encoding::Granularity::kRow);
  if (!pair ||
      !pair->floats.geometry.SameAs(pair->quantize->inputs[0].geometry)) {
    return {};
  }
  const Operand& scales = pair->quantize->inputs[1];
  const Geometry result = dataflow.arrays[linear.outputs.front()].geometry;
  if (dataflow.arrays[scales.array].dtype != at::kFloat ||
      scales.geometry.rank() != result.rank() ||
      scales.geometry.sizes.back() != 1) {
    return {};
  }
  const auto broadcast = [](Operand operand, const Dims& sizes) {
    operand.geometry = operand.geometry.BroadcastTo(sizes);
    return operand;
  };
  const Dims& sizes = pair->floats.geometry.sizes;
  const Operand inverses =
      dataflow.AddComputed(at::kFloat, scales.geometry.sizes);
  Operand levels =
      dataflow.AddComputed(pair->min < 0 ? at::kChar : at::kByte, sizes);
  levels.quantization = {.min = pair->min, .max = pair->max};
  const Operand sums = dataflow.AddComputed(at::kFloat, result.sizes);

  const Stage multiply{.kind = Stage::Kind::kMultiply, .input = 1};
  Operation rescale{.inputs = {sums, broadcast(scales, result.sizes)},
                    .outputs = linear.outputs,
                    .stages = {multiply},
                    .nodes = linear.nodes};
  Layer layer = *linear.As<Layer>();
  if (!layer.bias.empty()) {
    const at::Tensor bias = at::tensor(std::exchange(layer.bias, {}).values());
    rescale.stages.push_back({.input = rescale.AddInput(broadcast(
                                  dataflow.AddConstant(bias), result.sizes))});
  }
  return {{.inputs = {scales},
           .outputs = {inverses.array},
           .stages = {{Stage::Kind::kReciprocal}},
           .nodes = pair->quantize->nodes},
          {.inputs = {pair->floats, broadcast(inverses, sizes)},
           .outputs = {levels.array},
           .stages = {multiply},
           .quantization = levels.quantization,
           .nodes = pair->quantize->nodes},
          {.what = std::move(layer),
           .inputs = {levels},
           .outputs = {sums.array},
           .nodes = linear.nodes},
          std::move(rescale)};
}

}  // namespace

void ReadIntegersDirectly(Dataflow& dataflow, bool everywhere) {
  const Usage usage(dataflow);
  std::vector<std::pair<size_t, std::vector<Operation>>> splits;
  for (Operation& operation : dataflow.operations) {
    const auto* layer = operation.As<Layer>();
    if (layer != nullptr || (everywhere && operation.TakesIntegers())) {
      for (Operand& input : operation.inputs) {
        AbsorbDequantize(dataflow, usage, input);
      }
    }
    if (layer == nullptr) continue;
    if (layer->weight.is_grouped())
      AbsorbBlockRounding(dataflow, usage, operation);
    if (!RoundsItsOwnSource(*layer)) continue;
    AbsorbPerTensorPair(dataflow, usage, operation);
    if (!layer->slides.empty()) continue;
    if (auto parts = SplitPerToken(dataflow, usage, operation);
        !parts.empty()) {
      splits.emplace_back(&operation - dataflow.operations.data(),
                          std::move(parts));
    }
  }
  for (Operation& operation : dataflow.operations) {
    TuneRangeChoice(dataflow, usage, operation);
  }
  if (!splits.empty()) {
    auto split = splits.begin();
    std::vector<Operation> whole = std::exchange(dataflow.operations, {});
    for (size_t i = 0; i < whole.size(); ++i) {
      if (split != splits.end() && split->first == i) {
        absl::c_move((split++)->second,
                     std::back_inserter(dataflow.operations));
      } else {
        dataflow.operations.push_back(std::move(whole[i]));
      }
    }
  }
  RemoveDeadOperations(dataflow);
}

}  // namespace graft::tuned
