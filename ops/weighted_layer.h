#ifndef GRAFT_OPS_WEIGHTED_LAYER_H_
#define GRAFT_OPS_WEIGHTED_LAYER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "graft/ir/node.h"

namespace graft {

// A call that multiplies its input by a weight, however ATen spells it.
struct WeightedLayer {
  enum class Kind : uint8_t {
    kConvolution,            // The weight is [out, in / groups, ...].
    kTransposedConvolution,  // [in, out / groups, ...].
    kLinear,                 // [out, in].
    kMatrixProduct,          // [in, out].
    kRecurrent,  // A list of matrices [out, in] and biases, or one matrix.
  };

  // Where a call has its tensors among its arguments.
  struct Layout {
    Kind kind = Kind::kLinear;
    size_t input = 0;
    size_t weight = 1;
    std::optional<size_t> bias = {};
    std::optional<size_t> state_weight =
        {};  // A recurrent cell's second matrix.
    // The rank of the weight, if the operator's name fixes it: 4 for conv2d,
    // and 2 for mm.
    std::optional<int64_t> weight_rank = {};
  };

  // Reads `node`, whose operator has `layout`. Nothing if the call writes an
  // argument, or decides only at run time whether it is transposed.
  static std::optional<WeightedLayer> Of(const Node& node, Layout layout);

  bool is(Kind kind) const { return layout.kind == kind; }
  bool convolves() const {
    return is(Kind::kConvolution) || is(Kind::kTransposedConvolution);
  }
  bool is_linear() const {
    return is(Kind::kLinear) || is(Kind::kMatrixProduct);
  }

  const Argument& input() const { return node->arg(layout.input); }
  const Argument& weight() const { return node->arg(layout.weight); }
  Argument bias() const;  // None if it has none.

  // The axis of the weight that has the output channels.
  int64_t output_axis() const {
    return is(Kind::kTransposedConvolution) || is(Kind::kMatrixProduct) ? 1 : 0;
  }
  // The axis of the input, and of the result, that has the channels. It is
  // counted from the end, since there may be no batch axis.
  int64_t channel_axis(int64_t weight_rank) const {
    return convolves() ? 1 - weight_rank : -1;
  }

  const Node* node = nullptr;
  Layout layout = {};
  std::optional<int64_t> groups = 1;  // Nothing unless it is a literal.
  // addmm may multiply its product by alpha, and its bias by beta.
  bool scales_product = false;
  bool scales_bias = false;
};

std::optional<WeightedLayer> AsWeightedLayer(const Node& node);

// The layout of an operator such as "aten.conv2d", if it is a weighted layer.
std::optional<WeightedLayer::Layout> LayoutOfOperator(absl::string_view op);

// The operators of both kinds of convolution, and the linear ones that take a
// bias.
std::vector<std::string> ConvolutionOperators();
std::vector<std::string> LinearOperatorsWithBias();

// What a recurrent call, float or quantized, says of its cells.
struct Recurrent {
  // The names of `count` matrices in PyTorch's float module: "weight_ih_l0",
  // "weight_hh_l0_reverse".
  std::vector<std::string> MatrixNames(size_t count) const;

  std::optional<int64_t> layers = {};  // Nothing for a single cell.
  size_t directions = 1;
};

std::optional<Recurrent> AsRecurrent(const Node& node);

}  // namespace graft

#endif  // GRAFT_OPS_WEIGHTED_LAYER_H_
