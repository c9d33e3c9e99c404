// Arithmetic with a constant k is a scale or a shift of the convolution y:
//
//   y + α·k    y − α·k    k + α·y    k − α·y    y·k    y / k
//
// It folds if k broadcasts along the channels alone, and changes neither the
// dtype nor the rank.

#include <ATen/ops/result_type.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/freezing/guard.h"
#include "graft/freezing/rules.h"
#include "graft/freezing/weighted_layer.h"
#include "graft/model/constants.h"

namespace graft {
namespace {

at::Tensor Number(double value) {
  return at::scalar_tensor(value, at::kDouble);
}

absl::Status CheckBroadcast(const at::Tensor& constant,
                            const WeightedLayer& layer) {
  if (constant.layout() != at::kStrided || constant.is_quantized() ||
      at::result_type(layer.weight(), constant) !=
          layer.weight().scalar_type()) {
    return Refuse("the constant changes the dtype of the result");
  }
  if (constant.dim() > layer.batched_rank()) {
    return Refuse("the constant adds dimensions to the result");
  }
  // Broadcasting aligns the last axes.
  const int64_t channel_axis = constant.dim() - layer.batched_rank() + 1;
  const bool per_channel = channel_axis >= 0 &&
                           constant.size(channel_axis) == layer.channels() &&
                           constant.numel() == layer.channels();
  if (constant.numel() == 1 || per_channel) return absl::OkStatus();
  return Refuse("the constant varies along another axis than the channels");
}

absl::StatusOr<ChannelMap> MapOf(const Node& node, bool layer_first,
                                 const at::Tensor& constant) {
  const absl::string_view op = absl::StripSuffix(node.op(), "_");
  if (op == "aten.mul") return ChannelMap{.scale = constant};
  if (op == "aten.div") {
    if (!layer_first) return Skip();
    return ChannelMap{.scale = constant.reciprocal()};
  }
  const std::optional<double> alpha = node.arg("alpha").AsNumber();
  if (!alpha) return Refuse("alpha is not constant");
  const double factor = op == "aten.add" ? *alpha : -*alpha;
  // rsub(a, b) is sub(b, a).
  if (layer_first != (op == "aten.rsub"))
    return ChannelMap{.shift = constant.mul(factor)};
  return ChannelMap{.scale = factor == 1 ? at::Tensor() : Number(factor),
                    .shift = constant};
}

// A constant with a batch dimension gives one to an unbatched result. Adding it
// to the input instead comes to the same.
absl::StatusOr<Value*> BuildBatchedInput(const WeightedLayer& layer,
                                         Builder& builder) {
  Value* input = layer.input();
  Type batched = Type::Tensor();
  batched.shape.emplace(layer.batched_rank());
  ABSL_ASSIGN_OR_RETURN(
      Value * unbatched,
      BuildRankTest(builder, input, layer.batched_rank() - 1));
  return BuildBranch(
      builder, unbatched, std::move(batched),
      [&](Builder& inner) {
        return inner.Call("aten.unsqueeze.default", {input, 0});
      },
      [&](Builder&) { return input; });
}

absl::StatusOr<Value*> Fold(const RuleContext& context, const Match& match,
                            const Effects& effects, Builder& builder) {
  const std::optional<at::Tensor> tensor = ConstantTensor(match["k"], effects);
  if (!tensor && !match["k"].AsNumber()) return Skip();
  ABSL_RETURN_IF_ERROR(CheckSoleReader(match, "y"));
  ABSL_ASSIGN_OR_RETURN(const WeightedLayer layer,
                        WeightedLayer::Of(*match.node("layer"), effects));
  if (tensor) {
    ABSL_RETURN_IF_ERROR(CheckBroadcast(*tensor, layer));
  }
  const at::Tensor constant = tensor
                                  ? tensor->detach().to(at::kDouble).flatten()
                                  : Number(*match["k"].AsNumber());
  if (!constant.isfinite().all().item<bool>())
    return Refuse("the constant is not finite");
  const Node& node = *match.node("y");
  ABSL_ASSIGN_OR_RETURN(const ChannelMap map,
                        MapOf(node, node.arg(0) == match["layer"], constant));

  Value* input = layer.input();
  std::optional<int64_t> rank = match.value("layer")->type().rank();
  if (!rank) rank = input->type().rank();
  if (tensor && tensor->dim() == layer.batched_rank() &&
      rank != tensor->dim()) {
    if (!context.may_guard) {
      return Refuse("the rank of its result is not known to be the constant's");
    }
    ABSL_ASSIGN_OR_RETURN(input, BuildBatchedInput(layer, builder));
  }
  return layer.BuildFolded(builder, input, map);
}

// TorchScript spells k − y as −y + k.
absl::StatusOr<Value*> FoldNegation(const Match& match, const Effects& effects,
                                    Builder& builder) {
  ABSL_RETURN_IF_ERROR(CheckSoleReader(match, "y"));
  ABSL_ASSIGN_OR_RETURN(const WeightedLayer layer,
                        WeightedLayer::Of(*match.node("layer"), effects));
  return layer.BuildFolded(builder, layer.input(), {.scale = Number(-1)});
}

Rules ArithmeticRules(FrozenPass pass,
                      std::initializer_list<absl::string_view> names,
                      const RuleContext& context) {
  Family arithmetic = {"arithmetic", {}};
  for (absl::string_view name : names) {
    for (absl::string_view overload : {".Tensor", ".Scalar"}) {
      arithmetic.targets.push_back(absl::StrCat("aten.", name, overload));
    }
  }
  return MakeRules(pass,
                   {R"(graph(%x, %k) {
                         %layer = conv(%x)
                         %y = arithmetic(%layer, %k)
                         return %y
                       })",
                    R"(graph(%x, %k) {
                         %layer = conv(%x)
                         %y = arithmetic(%k, %layer)
                         return %y
                       })"},
                   {.families = {Convolutions(), arithmetic},
                    .where = {{"k", IsConstant()}},
                    .shared = {"layer"}},
                   std::bind_front(Fold, context));
}

}  // namespace

Rules ConvAddOrSubRules(const RuleContext& context) {
  return ArithmeticRules(FrozenPass::kFoldConvAddOrSub,
                         {"add", "add_", "sub", "sub_", "rsub"}, context);
}

Rules ConvMulOrDivRules(const RuleContext& context) {
  constexpr FrozenPass kPass = FrozenPass::kFoldConvMulOrDiv;
  ABSL_ASSIGN_OR_RETURN(
      std::vector<Rule> rules,
      ArithmeticRules(kPass, {"mul", "mul_", "div", "div_"}, context));
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<Rule> negation,
      MakeRules(
          kPass,
          {"graph(%x) { %layer = conv(%x)  %y = neg(%layer)  return %y }"},
          {.families = {Convolutions(),
                        {"neg", {"aten.neg.default", "aten.neg_.default"}}},
           .shared = {"layer"}},
          FoldNegation));
  rules.push_back(negation.front());
  return rules;
}

}  // namespace graft
