#include "graft/quantizer/emitter.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "graft/ir/builder.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/ops/groups.h"
#include "graft/ops/quantization.h"

namespace graft::quantizer {
namespace {

// The elements of `input`, then a zero. A range takes in zero anyway.
absl::StatusOr<Value*> WithOneMoreZero(Builder& builder, Value* input) {
  Type vector = Type::Tensor(DType::kFloat32);
  vector.shape.emplace(1);
  ABSL_ASSIGN_OR_RETURN(Value * flat,
                        builder.Call("aten.flatten.using_ints", {input}));
  ABSL_ASSIGN_OR_RETURN(Value * padded,
                        builder.Call("aten.constant_pad_nd.default",
                                     {flat, Argument::Ints({0, 1})}));
  flat->set_type(vector);
  padded->set_type(vector);
  return padded;
}

// Quantizes `input`, and returns the last of the calls that restore it.
absl::StatusOr<Node*> InsertPair(Builder& builder, Value* input,
                                 const Rounding& rounding) {
  if (rounding.encoding.granularity == Encoding::Granularity::kGroup) {
    return InsertBlockRounding(builder,
                               {.input = input,
                                .block_size = rounding.encoding.group_size,
                                .columns = rounding.columns});
  }
  Coding coding = {.encoding = rounding.encoding,
                   .input = input,
                   .scale = double{rounding.fixed.scale},
                   .zero_point = rounding.fixed.zero_point};
  if (rounding.encoding.dynamic) {
    Value* observed = input;
    if (rounding.padded) {
      ABSL_ASSIGN_OR_RETURN(observed, WithOneMoreZero(builder, input));
    }
    ABSL_ASSIGN_OR_RETURN(
        const Node* chosen,
        InsertRangeChoice(builder, rounding.encoding, observed));
    coding.scale = chosen->result(0);
    coding.zero_point = chosen->result(1);
  }
  ABSL_ASSIGN_OR_RETURN(const Node* quantize, InsertQuantize(builder, coding));
  coding.input = quantize->result();
  return InsertDequantize(builder, coding);
}

// The name of the attribute that `argument` is, or else `fallback`.
std::string AttributeName(const Argument& argument, const char* fallback) {
  const Value* value = argument.value();
  return value != nullptr && value->node()->kind() == NodeKind::kGetAttr
             ? value->node()->target()
             : fallback;
}

}  // namespace

std::string Rounding::Key() const {
  return absl::StrFormat("%d %d %a %d %d %d", encoding.grid.min,
                         encoding.grid.max, fixed.scale, fixed.zero_point,
                         static_cast<int>(encoding.granularity),
                         encoding.group_size);
}

absl::Status Emitter::RoundRead(const Site& site, const Read& read,
                                const Rounding& rounding) {
  Node*& dequantize = pairs_[{&site, rounding.Key()}];
  if (dequantize == nullptr) {
    Builder builder(site.position);
    ABSL_ASSIGN_OR_RETURN(dequantize,
                          InsertPair(builder, site.value, rounding));
  }
  const Node* source = dequantize;
  if (read.overwrites) {  // It must not write what others read.
    ABSL_ASSIGN_OR_RETURN(
        source, graph_.Insert(read.reader, NodeSpec::From(*dequantize)));
  }
  graph_.ReplaceUsesIf(site.value, source->result(),
                       [&](const Node& user) { return &user == read.reader; });
  return absl::OkStatus();
}

absl::Status Emitter::RoundScaledInput(const Candidate& layer, const Site& site,
                                       const at::Tensor& factors,
                                       const Rounding& rounding) {
  Node& base = layer.base();
  const at::Tensor shaped = AlongAxis(factors, -layer.channel_axis(), 0);
  ScaledInput& input = scaled_[{&site, rounding.Key()}];
  if (!input.factors.defined() || !input.factors.equal(shaped) ||
      !IsVisibleAt(*input.rounded, base)) {
    Builder builder(&base);
    Value* constant = builder.Constant("smoothing", MakePayload(shaped));
    ABSL_ASSIGN_OR_RETURN(Value * scaled, builder.Call("aten.mul.Tensor",
                                                       {site.value, constant}));
    scaled->set_type(Retyped(*site.value, DType::kFloat32));
    ABSL_ASSIGN_OR_RETURN(const Node* dequantize,
                          InsertPair(builder, scaled, rounding));
    input = {shaped, dequantize->result()};
  }
  graph_.SetArgument(&base, layer.role.input, input.rounded);
  return absl::OkStatus();
}

absl::StatusOr<Value*> Emitter::Decoded(Builder& builder,
                                        const std::string& name,
                                        const EncodedWeight& stored) {
  Value*& known = matrices_[{stored.values.data_ptr(), stored.transposed}];
  if (known == nullptr || !stored.is_grouped() ||
      !IsVisibleAt(*known, *builder.position())) {
    ABSL_ASSIGN_OR_RETURN(const Node* last,
                          InsertEncodedWeight(builder, name, stored));
    known = last->result();
  }
  return known;
}

absl::Status Emitter::Store(const Candidate& layer,
                            const LayerTensors& tensors) {
  Node& base = layer.base();
  Builder builder(&base);
  const Argument original = layer.weight_argument();
  const bool is_list = layer.is(Role::Kind::kRecurrent);
  Argument::List weights = original.list() != nullptr
                               ? *original.list()
                               : Argument::List(tensors.weights.size());
  if (!is_list) weights = {original};
  for (size_t i = 0; i < weights.size(); ++i) {
    const EncodedWeight& stored = tensors.weights[i];
    const std::string name = AttributeName(weights[i], "weight");
    if (stored.values.scalar_type() != at::kFloat) {
      ABSL_ASSIGN_OR_RETURN(weights[i], Decoded(builder, name, stored));
    } else if (weights[i].is_none() || layer.is_half()) {
      weights[i] = builder.Constant("bias", MakePayload(stored.values));
    }
  }
  if (layer.role.state_weight) {
    graph_.SetArgument(&base, *layer.role.state_weight, weights[1]);
  }
  graph_.SetArgument(
      &base, *layer.role.weight,
      is_list && !layer.role.state_weight ? Argument(weights) : weights[0]);
  if (tensors.corrected_bias) {
    const std::string name = AttributeName(base.arg(*layer.role.bias), "bias");
    graph_.SetArgument(&base, *layer.role.bias,
                       builder.Constant(absl::StrCat(name, "_corrected"),
                                        MakePayload(*tensors.corrected_bias)));
  }
  return absl::OkStatus();
}

}  // namespace graft::quantizer
