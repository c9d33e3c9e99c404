// relu(conv(x) + α·z), with or without z, as one cuDNN call. cuDNN takes only a
// batched input, and a z of the result's own shape and dtype.

#include <optional>
#include <vector>

#include "graft/freezing/passes/foldable_layer.h"
#include "graft/freezing/passes/guard.h"
#include "graft/freezing/passes/rules.h"

namespace graft {
namespace {

struct Geometry {
  std::vector<int64_t> stride;
  std::vector<int64_t> padding;
  std::vector<int64_t> dilation;
};

absl::StatusOr<Geometry> GeometryOf(const Node& conv,
                                    const FoldableLayer& layer) {
  const at::ScalarType dtype = layer.weight().scalar_type();
  if (dtype != at::kFloat && dtype != at::kHalf) {
    return Refuse("cuDNN fuses float32 and float16 only");
  }
  const int64_t axes = layer.batched_rank() - 2;
  Geometry geometry;
  for (auto [name, values] : {std::pair{"stride", &geometry.stride},
                              std::pair{"padding", &geometry.padding},
                              std::pair{"dilation", &geometry.dilation}}) {
    *values = conv.arg(name).AsInts(axes).value_or(std::vector<int64_t>());
    if (std::ssize(*values) != axes)
      return Refuse("its geometry is not constant");
  }
  return geometry;
}

bool IsFullyKnown(const Type& type) {
  return type.dtype && type.shape &&
         std::ranges::all_of(*type.shape,
                             [](const Dim& dim) { return dim != Dim(); });
}

// The bool that says whether `z` has the shape and dtype of the layer's result.
absl::StatusOr<Value*> BuildFitTest(Builder& builder,
                                    const FoldableLayer& layer,
                                    const Geometry& geometry, Value* z) {
  Value* x = layer.input();
  ABSL_ASSIGN_OR_RETURN(Value * batch, builder.Call("aten.size.int", {x, 0}));
  Argument::List sizes = {batch, layer.channels()};
  const int64_t axes = std::ssize(geometry.stride);
  for (int64_t i = 0; i < axes; ++i) {
    const int64_t span =
        geometry.dilation[i] * (layer.weight().size(2 + i) - 1) + 1;
    const int64_t slack = 2 * geometry.padding[i] - span + geometry.stride[i];
    ABSL_ASSIGN_OR_RETURN(Value * size,
                          builder.Call("aten.size.int", {x, i - axes}));
    ABSL_ASSIGN_OR_RETURN(size, builder.Call("aten.add.int", {size, slack}));
    ABSL_ASSIGN_OR_RETURN(
        sizes.emplace_back(),
        builder.Call("aten.floordiv.int", {size, geometry.stride[i]}));
  }
  ABSL_ASSIGN_OR_RETURN(Value * actual, builder.Call("aten.size.default", {z}));
  ABSL_ASSIGN_OR_RETURN(Value * same_shape,
                        builder.Call("aten.eq.int_list", {actual, sizes}));
  ABSL_ASSIGN_OR_RETURN(Value * x_dtype,
                        builder.Call("prim.dtype.default", {x}));
  ABSL_ASSIGN_OR_RETURN(Value * z_dtype,
                        builder.Call("prim.dtype.default", {z}));
  ABSL_ASSIGN_OR_RETURN(Value * same_dtype,
                        builder.Call("aten.eq.int", {x_dtype, z_dtype}));
  return builder.Call("aten.__and__.bool", {same_shape, same_dtype});
}

absl::StatusOr<Value*> Fuse(const PassContext& context, const Match& match,
                            const Effects& effects, Builder& builder) {
  const Node& conv = *match.node("layer");
  const Node* sum = match.node("sum");
  Value* z = match.value("z");
  if (IsFallback(conv) || (sum != nullptr && z == nullptr)) return Skip();
  if (sum != nullptr && sum->arg(0) == match["z"] &&
      (sum->op() != "aten.add" || sum->arg("alpha").AsNumber() != 1)) {
    return Refuse(
        "cuDNN neither scales the convolution nor writes the other operand");
  }
  ABSL_ASSIGN_OR_RETURN(const FoldableLayer layer,
                        FoldableLayer::Of(conv, effects));
  ABSL_ASSIGN_OR_RETURN(const Geometry geometry, GeometryOf(conv, layer));
  const auto fused = [&](Builder& into) {
    std::vector<Argument> args = {layer.input(), conv.arg("weight")};
    if (sum != nullptr) args.insert(args.end(), {z, sum->arg("alpha")});
    args.insert(args.end(),
                {conv.arg("bias"), Argument::Ints(geometry.stride),
                 Argument::Ints(geometry.padding),
                 Argument::Ints(geometry.dilation), conv.arg("groups")});
    return into.Call(sum != nullptr ? "aten.cudnn_convolution_add_relu.default"
                                    : "aten.cudnn_convolution_relu.default",
                     std::move(args));
  };

  const Type& type = conv.result()->type();
  if (type.rank() == layer.batched_rank() &&
      (z == nullptr || (IsFullyKnown(type) && z->type() == type))) {
    return fused(builder);
  }
  if (!context.may_guard || (z != nullptr && !z->type().is_tensor())) {
    return Refuse(
        "cuDNN needs a batched input, and an addend of the result's shape");
  }
  ABSL_ASSIGN_OR_RETURN(Value * condition, BuildRankTest(builder, layer.input(),
                                                         layer.batched_rank()));
  if (z != nullptr) {
    ABSL_ASSIGN_OR_RETURN(Value * fits,
                          BuildFitTest(builder, layer, geometry, z));
    ABSL_ASSIGN_OR_RETURN(condition,
                          builder.Call("aten.__and__.bool", {condition, fits}));
  }
  return BuildGuarded(match, builder, condition, fused);
}

Rules CudnnConvReluRules(const PassContext& context) {
  return MakeRules(
      {R"(graph(%x) {
            %layer = conv(%x)
            %y = relu(%layer)
            return %y
          })",
       R"(graph(%x, %z) {
            %layer = conv(%x)
            %sum = add(%layer, %z)
            %y = relu(%sum)
            return %y
          })",
       R"(graph(%x, %z) {
            %layer = conv(%x)
            %sum = add(%z, %layer)
            %y = relu(%sum)
            return %y
          })"},
      {.families = {{"conv", {"aten.conv2d.default", "aten.conv3d.default"}},
                    {"add", {"aten.add.Tensor", "aten.add_.Tensor"}},
                    {"relu", {"aten.relu.default", "aten.relu_.default"}}},
       .repeat_inputs = true},
      std::bind_front(Fuse, context));
}

}  // namespace

constinit const FrozenPass FrozenPass::kFuseCudnnConvRelu = {
    .name = "fuse_cudnn_conv_relu",
    .when = When::kForCuda,
    .rules = CudnnConvReluRules,
    .runs_on_cpu = false};

}  // namespace graft
