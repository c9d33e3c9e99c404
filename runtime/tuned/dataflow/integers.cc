#include "graft/runtime/tuned/dataflow/integers.h"

#include <ATen/ops/tensor.h>

#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/runtime/tuned/dataflow/usage.h"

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

// The fallback that makes `operand`, if it calls quantized_decomposed.`name`.
const Operation* FallbackTo(absl::string_view name, const Usage& usage,
                            const Operand& operand) {
  const Operation* producer = usage.producer(operand);
  if (producer == nullptr || producer->As<Fallback>() == nullptr)
    return nullptr;
  return absl::StripPrefix(producer->nodes.front()->target(),
                           "quantized_decomposed.") == name
             ? producer
             : nullptr;
}

// A quantize and a dequantize whose parameters are chosen on each call.
struct DynamicPair {
  const Operation* choice;
  const Operation* quantize;  // Of the floats, the scale and the zero point.
  Operand floats;             // As the reader of the pair sees them.
  int32_t min;
  int32_t max;
};

// `form` ends the names of the pair, and `chooser` must make its parameters:
// only those are known to lie between the bounds.
std::optional<DynamicPair> FindPair(const Dataflow& dataflow,
                                    const Usage& usage, const Operand& read,
                                    absl::string_view form,
                                    absl::string_view chooser) {
  const Operation* dequantize =
      FallbackTo(absl::StrCat("dequantize_", form), usage, read);
  if (dequantize == nullptr || dequantize->inputs.size() != 3)
    return std::nullopt;
  const Operation* quantize = FallbackTo(absl::StrCat("quantize_", form), usage,
                                         dequantize->inputs.front());
  if (quantize == nullptr || quantize->inputs.size() != 3) return std::nullopt;
  const Operation* choice = FallbackTo(chooser, usage, quantize->inputs[1]);
  if (choice == nullptr || choice->outputs.size() != 2) return std::nullopt;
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
  const Node& node = *quantize->nodes.front();
  const std::optional<int64_t> min = node.arg("quant_min").AsInt();
  const std::optional<int64_t> max = node.arg("quant_max").AsInt();
  const at::ScalarType dtype = dataflow.arrays[quantize->outputs.front()].dtype;
  const int64_t lowest = dtype == at::kByte ? 0 : -128;
  std::optional<Operand> floats =
      ViewOfSource(dataflow, read, dequantize->inputs.front());
  if (floats)
    floats = ViewOfSource(dataflow, *floats, quantize->inputs.front());
  if (!floats || dataflow.arrays[floats->array].dtype != at::kFloat ||
      (dtype != at::kByte && dtype != at::kChar) || !min || !max ||
      *min < lowest || *min >= *max || *max > lowest + 255) {
    return std::nullopt;
  }
  return DynamicPair{choice, quantize, *std::move(floats),
                     static_cast<int32_t>(*min), static_cast<int32_t>(*max)};
}

// True for the layers of graft's dense integer kernel.
bool RoundsItsOwnSource(const Layer& layer) {
  return !layer.transposed && layer.groups == 1 && layer.slides.size() <= 2 &&
         layer.weight.SymmetricScales();
}

void AbsorbPerTensorPair(const Dataflow& dataflow, const Usage& usage,
                         Operation& operation) {
  const std::optional<DynamicPair> pair =
      FindPair(dataflow, usage, operation.inputs.front(), "per_tensor.tensor",
               "choose_qparams.tensor");
  if (!pair || pair->choice->nodes.front()->arg(1).AsInt() != pair->min ||
      pair->choice->nodes.front()->arg(2).AsInt() != pair->max) {
    return;
  }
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
  const std::optional<DynamicPair> pair =
      FindPair(dataflow, usage, linear.inputs.front(), "per_token.default",
               "choose_qparams_per_token.default");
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
  const auto add_array = [&](at::ScalarType dtype, const Dims& sizes) {
    return dataflow.Whole(dataflow.Add(
        {.dtype = dtype,
         .geometry = Geometry::Dense(sizes, RowMajor(std::ssize(sizes)))}));
  };
  const auto broadcast = [](Operand operand, const Dims& sizes) {
    operand.geometry = operand.geometry.BroadcastTo(sizes);
    return operand;
  };
  const Dims& sizes = pair->floats.geometry.sizes;
  const Operand inverses = add_array(at::kFloat, scales.geometry.sizes);
  Operand levels = add_array(pair->min < 0 ? at::kChar : at::kByte, sizes);
  levels.quantization = {.min = pair->min, .max = pair->max};
  const Operand sums = add_array(at::kFloat, result.sizes);

  const Stage multiply{.kind = Stage::Kind::kMultiply, .input = 1};
  Operation rescale{.inputs = {sums, broadcast(scales, result.sizes)},
                    .outputs = linear.outputs,
                    .stages = {multiply},
                    .nodes = linear.nodes};
  Layer layer = *linear.As<Layer>();
  if (!layer.bias.empty()) {
    const at::Tensor bias = at::tensor(std::exchange(layer.bias, {}));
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

// `source`, without the zeros that may have been put around it, which no range
// depends on. A quantizer adds one so that a tensor without rows has a range.
Operand Unpadded(const Dataflow& dataflow, const Usage& usage,
                 const Operand& source) {
  const Operation* pad = usage.producer(source);
  if (pad == nullptr || pad->As<Fallback>() == nullptr ||
      !source.geometry.SameAs(dataflow.arrays[source.array].geometry)) {
    return source;
  }
  const Node& node = *pad->nodes.front();
  if (node.op() != "aten.constant_pad_nd" ||
      node.arg("value").AsNumber() != 0) {
    return source;
  }
  const std::optional<std::vector<int64_t>> widths = node.arg("pad").AsInts();
  return widths && absl::c_all_of(*widths, [](int64_t n) { return n >= 0; })
             ? pad->inputs.front()
             : source;
}

// Gives `operation` a tuned kernel if it is choose_qparams on floats.
void TuneRangeChoice(const Dataflow& dataflow, const Usage& usage,
                     Operation& operation) {
  if (operation.As<Fallback>() == nullptr) return;
  const Node& node = *operation.nodes.front();
  if (node.target() != "quantized_decomposed.choose_qparams.tensor") return;
  Operand& source = operation.inputs.front();
  const std::optional<int64_t> min = node.arg(1).AsInt();
  const std::optional<int64_t> max = node.arg(2).AsInt();
  const double epsilon = node.arg(3).AsNumber().value_or(0);
  if (dataflow.arrays[source.array].dtype != at::kFloat || !min || !max ||
      *min < -128 || *min >= *max || *max > 255 || !(epsilon > 0) ||
      operation.outputs.size() != 2 ||
      dataflow.arrays[operation.outputs[0]].dtype != at::kDouble ||
      dataflow.arrays[operation.outputs[1]].dtype != at::kLong) {
    return;
  }
  source = Unpadded(dataflow, usage, source);
  operation.what =
      RangeChoice{static_cast<int32_t>(*min), static_cast<int32_t>(*max),
                  static_cast<float>(epsilon)};
}

}  // namespace

void ReadIntegersDirectly(Dataflow& dataflow, bool everywhere) {
  const Usage usage(dataflow);
  std::vector<Operation> operations;
  for (Operation& operation : dataflow.operations) {
    const auto* layer = operation.As<Layer>();
    if (layer != nullptr ||
        (everywhere && (operation.As<Pointwise>() != nullptr ||
                        operation.As<Pooling>() != nullptr ||
                        operation.As<Concat>() != nullptr))) {
      for (Operand& input : operation.inputs) {
        AbsorbDequantize(dataflow, usage, input);
      }
    }
    std::vector<Operation> parts;
    if (layer != nullptr && RoundsItsOwnSource(*layer)) {
      AbsorbPerTensorPair(dataflow, usage, operation);
      if (layer->slides.empty())
        parts = SplitPerToken(dataflow, usage, operation);
    }
    if (parts.empty()) operations.push_back(operation);
    for (Operation& part : parts) operations.push_back(std::move(part));
  }
  for (Operation& operation : operations)
    TuneRangeChoice(dataflow, usage, operation);
  dataflow.operations = std::move(operations);
  RemoveDeadOperations(dataflow);
}

}  // namespace graft::tuned
