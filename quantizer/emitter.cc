#include "graft/quantizer/emitter.h"

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "graft/ir/builder.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"

namespace graft::quantizer {
namespace {

Type Retyped(const Value& value, DType dtype) {
  Type type = Type::Tensor(dtype);
  type.shape = value.type().shape;
  return type;
}

// Calls an operator of `quantized_decomposed`.
absl::StatusOr<Node*> Call(Builder& builder, absl::string_view op,
                           std::vector<Argument> args,
                           std::vector<Type> types) {
  const std::string name(op.substr(0, op.find('.')));
  std::vector<std::string> names(types.size(), name);
  return builder.Insert({.target = absl::StrCat("quantized_decomposed.", op),
                         .args = std::move(args),
                         .result_types = std::move(types),
                         .result_names = std::move(names)});
}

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

// The call that finds the scale and the zero point of `input`.
absl::StatusOr<Node*> ChooseParameters(Builder& builder, Value* input,
                                       const Rounding& rounding) {
  const IntegerGrid& grid = rounding.grid;
  if (rounding.per_token) {
    Type rows = Retyped(*input, DType::kFloat32);
    if (rows.rank().value_or(0) > 0) rows.shape->back() = Dim::Static(1);
    return Call(builder, "choose_qparams_per_token.default",
                {input, grid.dtype}, {rows, rows});
  }
  if (rounding.padded) {
    ABSL_ASSIGN_OR_RETURN(input, WithOneMoreZero(builder, input));
  }
  const double least_scale = std::numeric_limits<float>::epsilon();
  return Call(
      builder,
      grid.symmetric ? "choose_qparams_symmetric.tensor"
                     : "choose_qparams.tensor",
      {input, grid.min, grid.max, least_scale, grid.dtype},
      {Type::Tensor(DType::kFloat64, {1}), Type::Tensor(DType::kInt64, {1})});
}

// Quantizes `input`, and returns the call that dequantizes it.
absl::StatusOr<Node*> InsertPair(Builder& builder, Value* input,
                                 const Rounding& rounding) {
  const IntegerGrid& grid = rounding.grid;
  std::vector<Argument> args = {input, {}, {}, grid.min, grid.max, grid.dtype};
  absl::string_view form = "per_tensor.default";
  if (rounding.fixed) {
    args[1] = double{rounding.fixed->scale};
    args[2] = rounding.fixed->zero_point;
  } else {
    ABSL_ASSIGN_OR_RETURN(const Node* chosen,
                          ChooseParameters(builder, input, rounding));
    args[1] = chosen->result(0);
    args[2] = chosen->result(1);
    form = rounding.per_token ? "per_token.default" : "per_tensor.tensor";
  }
  ABSL_ASSIGN_OR_RETURN(const Node* quantize,
                        Call(builder, absl::StrCat("quantize_", form), args,
                             {Retyped(*input, grid.dtype)}));
  args[0] = quantize->result();
  if (rounding.per_token) args.emplace_back(DType::kFloat32);
  return Call(builder, absl::StrCat("dequantize_", form), std::move(args),
              {Retyped(*input, DType::kFloat32)});
}

// The call that makes float32 of `stored`, whose constants are named after
// `name`.
absl::StatusOr<Node*> InsertWeight(Builder& builder, absl::string_view name,
                                   const StoredWeight& stored) {
  const auto constant = [&](const char* suffix, const at::Tensor& tensor) {
    return builder.Constant(absl::StrCat(name, suffix), MakePayload(tensor));
  };
  const bool half = stored.values.scalar_type() == at::kHalf;
  Value* values = constant(half ? "_float16" : "_int8", stored.values);
  const Type type = Retyped(*values, DType::kFloat32);
  if (half) {
    return Call(builder, "convert_element_type.no_fuse",
                {values, DType::kFloat32}, {type});
  }
  const IntegerGrid& grid = stored.grid;
  if (!stored.axis) {
    return Call(
        builder, "dequantize_per_tensor.default",
        {values, stored.scales.item<double>(),
         stored.zero_points.item<int64_t>(), grid.min, grid.max, grid.dtype},
        {type});
  }
  Value* scales = constant("_scale", stored.scales);
  Value* zero_points =
      grid.symmetric ? nullptr : constant("_zero_point", stored.zero_points);
  return Call(builder, "dequantize_per_channel.default",
              {values, scales, zero_points, *stored.axis, grid.min, grid.max,
               grid.dtype},
              {type});
}

// The name of the attribute that `argument` is, or else `fallback`.
std::string AttributeName(const Argument& argument, const char* fallback) {
  const Value* value = argument.value();
  return value != nullptr && value->node()->kind() == NodeKind::kGetAttr
             ? value->node()->target()
             : fallback;
}

}  // namespace

absl::Status Emitter::RoundRead(const Site& site, const Read& read,
                                const Rounding& rounding) {
  const GridParameters fixed = rounding.fixed.value_or(GridParameters{0, 0});
  Node*& dequantize =
      pairs_[{&site, absl::StrFormat("%d %d %a %d %v", rounding.grid.min,
                                     rounding.grid.max, fixed.scale,
                                     fixed.zero_point, rounding.per_token)}];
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

absl::Status Emitter::RoundScaledInput(const Candidate& layer,
                                       const at::Tensor& multiplier,
                                       const Rounding& rounding) {
  Builder builder(&layer.base());
  Value* input = layer.base().arg(layer.role.input).value();
  Value* factors = builder.Constant("smoothing", MakePayload(multiplier));
  ABSL_ASSIGN_OR_RETURN(Value * scaled,
                        builder.Call("aten.mul.Tensor", {input, factors}));
  scaled->set_type(Retyped(*input, DType::kFloat32));
  ABSL_ASSIGN_OR_RETURN(const Node* dequantize,
                        InsertPair(builder, scaled, rounding));
  graph_.SetArgument(&layer.base(), layer.role.input, dequantize->result());
  return absl::OkStatus();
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
    const StoredWeight& stored = tensors.weights[i];
    const std::string name = AttributeName(weights[i], "weight");
    if (stored.values.scalar_type() != at::kFloat) {
      ABSL_ASSIGN_OR_RETURN(const Node* restore,
                            InsertWeight(builder, name, stored));
      weights[i] = restore->result();
    } else if (weights[i].is_none()) {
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
