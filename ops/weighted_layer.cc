#include "graft/ops/weighted_layer.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace graft {
namespace {

using Kind = WeightedLayer::Kind;
using Layout = WeightedLayer::Layout;

struct Row {
  absl::string_view op;
  Layout layout;
};

constexpr Layout Convolution(std::optional<int64_t> weight_rank = {},
                             Kind kind = Kind::kConvolution) {
  return {.kind = kind, .bias = 2, .weight_rank = weight_rank};
}
constexpr Layout kSequence = {.kind = Kind::kRecurrent, .weight = 2};
constexpr Layout kCell = {
    .kind = Kind::kRecurrent, .weight = 2, .state_weight = 3};

constexpr auto kRows = std::to_array<Row>({
    {"aten.conv1d", Convolution(3)},
    {"aten.conv2d", Convolution(4)},
    {"aten.conv3d", Convolution(5)},
    {"aten.conv_transpose1d", Convolution(3, Kind::kTransposedConvolution)},
    {"aten.conv_transpose2d", Convolution(4, Kind::kTransposedConvolution)},
    {"aten.conv_transpose3d", Convolution(5, Kind::kTransposedConvolution)},
    {"aten.convolution", Convolution()},
    {"aten._convolution", Convolution()},
    {"aten._convolution_mode", Convolution()},
    {"aten.linear", {.kind = Kind::kLinear, .bias = 2}},
    {"aten.addmm",
     {.kind = Kind::kMatrixProduct,
      .input = 1,
      .weight = 2,
      .bias = 0,
      .weight_rank = 2}},
    {"aten.mm", {.kind = Kind::kMatrixProduct, .weight_rank = 2}},
    {"aten.matmul", {.kind = Kind::kMatrixProduct}},
    {"aten.lstm", kSequence},
    {"aten.gru", kSequence},
    {"aten.rnn_tanh", kSequence},
    {"aten.rnn_relu", kSequence},
    {"aten.lstm_cell", kCell},
    {"aten.gru_cell", kCell},
    {"aten.rnn_tanh_cell", kCell},
    {"aten.rnn_relu_cell", kCell},
});

std::vector<std::string> OperatorsWithBias(bool convolutions) {
  std::vector<std::string> names;
  for (const auto& [op, layout] : kRows) {
    if (layout.bias &&
        WeightedLayer{.layout = layout}.convolves() == convolutions)
      names.emplace_back(op);
  }
  return names;
}

bool IsNotOne(const Argument& factor) {
  return !factor.is_none() && factor.AsNumber() != 1;
}

}  // namespace

std::optional<WeightedLayer> WeightedLayer::Of(const Node& node,
                                               Layout layout) {
  const Schema* schema = node.schema();
  if (schema != nullptr && schema->Writes()) return std::nullopt;
  if (const Argument& transposed = node.arg("transposed");
      layout.kind == Kind::kConvolution && !transposed.is_none()) {
    if (!transposed.AsBool()) return std::nullopt;
    if (*transposed.AsBool()) layout.kind = Kind::kTransposedConvolution;
  }
  // The overloads for packed sequences have one more argument in front.
  if (layout.kind == Kind::kRecurrent && schema != nullptr) {
    layout.weight = schema->IndexOf("params").value_or(layout.weight);
  }
  const Argument& groups = node.arg("groups");
  return WeightedLayer{.node = &node,
                       .layout = layout,
                       .groups = groups.is_none() ? 1 : groups.AsInt(),
                       .scales_product = IsNotOne(node.arg("alpha")),
                       .scales_bias = IsNotOne(node.arg("beta"))};
}

Argument WeightedLayer::bias() const {
  return layout.bias ? node->arg(*layout.bias) : Argument::None();
}

std::optional<WeightedLayer> AsWeightedLayer(const Node& node) {
  if (node.kind() != NodeKind::kCallFunction) return std::nullopt;
  const std::optional<Layout> layout = LayoutOfOperator(node.op());
  return layout ? WeightedLayer::Of(node, *layout) : std::nullopt;
}

std::optional<Layout> LayoutOfOperator(absl::string_view op) {
  const auto row = std::ranges::find(kRows, op, &Row::op);
  return row == kRows.end() ? std::nullopt : std::optional(row->layout);
}

std::vector<std::string> ConvolutionOperators() {
  return OperatorsWithBias(/*convolutions=*/true);
}

std::vector<std::string> LinearOperatorsWithBias() {
  return OperatorsWithBias(/*convolutions=*/false);
}

std::vector<std::string> Recurrent::MatrixNames(size_t count) const {
  constexpr auto kKinds = std::to_array<absl::string_view>({"ih", "hh", "hr"});
  const size_t per_cell =
      layers && count == kKinds.size() * directions * *layers ? 3 : 2;
  std::vector<std::string> names;
  for (size_t i = 0; i < count; ++i) {
    const size_t cell = i / per_cell;
    names.push_back(absl::StrCat("weight_", kKinds[i % per_cell]));
    if (!layers && count == per_cell) continue;
    absl::StrAppend(&names.back(), "_l", cell / directions,
                    cell % directions == 1 ? "_reverse" : "");
  }
  return names;
}

std::optional<Recurrent> AsRecurrent(const Node& node) {
  const std::optional<Layout> layout = LayoutOfOperator(
      absl::StrReplaceAll(node.op(), {{"aten.quantized_", "aten."},
                                      {"quantized.quantized_", "aten."},
                                      {"_dynamic", ""}}));
  if (!layout || layout->kind != Kind::kRecurrent) return std::nullopt;
  return Recurrent{
      .layers = node.arg("num_layers").AsInt(),
      .directions = node.arg("bidirectional").AsBool() == true ? 2U : 1U};
}

}  // namespace graft
