// With running statistics, BatchNorm is a scale and a shift along axis 1:
//
//   scale = γ / sqrt(variance + ε)      shift = β − mean·scale
//
// A layer takes them in if axis 1 is its axis of channels, or if they are the
// same all along the axis.

#include <optional>

#include "absl/strings/str_cat.h"
#include "graft/freezing/channel_steps.h"
#include "graft/freezing/guard.h"
#include "graft/freezing/rules.h"
#include "graft/freezing/weighted_layer.h"

namespace graft {
namespace {

absl::StatusOr<ChannelMap> BatchNormMap(const Node& norm,
                                        const Effects& effects) {
  const Argument& training = norm.arg("training");
  if (!training.is_none() && training.AsBool() != false) {
    return Refuse("the BatchNorm uses the statistics of the batch");
  }
  const std::optional<double> epsilon = norm.arg("eps").AsNumber();
  if (!epsilon) return Refuse("the BatchNorm's eps is not constant");

  std::optional<int64_t> length;
  const auto vector =
      [&](absl::string_view name) -> absl::StatusOr<at::Tensor> {
    ABSL_ASSIGN_OR_RETURN(
        const at::Tensor tensor,
        FoldableTensor(norm.arg(name), effects,
                       absl::StrCat("the BatchNorm's ", name)));
    if (tensor.numel() != length.value_or(tensor.numel())) {
      return Refuse("the BatchNorm's tensors differ in length");
    }
    length = tensor.numel();
    return tensor.to(at::kDouble).flatten();
  };
  ABSL_ASSIGN_OR_RETURN(const at::Tensor mean, vector("running_mean"));
  ABSL_ASSIGN_OR_RETURN(const at::Tensor variance, vector("running_var"));
  ChannelMap map = {.scale = variance.add(*epsilon).sqrt().reciprocal()};
  if (!norm.arg("weight").is_none()) {
    ABSL_ASSIGN_OR_RETURN(const at::Tensor gamma, vector("weight"));
    map.scale.mul_(gamma);
  }
  map.shift = mean.mul(map.scale).neg_();
  if (!norm.arg("bias").is_none()) {
    ABSL_ASSIGN_OR_RETURN(const at::Tensor beta, vector("bias"));
    map.shift.add_(beta);
  }
  return map;
}

bool IsUniform(const at::Tensor& values) {
  return values.eq(values[0]).all().item<bool>();
}

absl::StatusOr<Value*> Fold(const RuleContext& context, const Match& match,
                            const Effects& effects, Builder& builder) {
  if (IsFallback(*match.node("layer"))) return Skip();
  ABSL_RETURN_IF_ERROR(CheckSoleReader(match, "norm"));
  ABSL_ASSIGN_OR_RETURN(const WeightedLayer layer,
                        WeightedLayer::Of(*match.node("layer"), effects));
  ABSL_ASSIGN_OR_RETURN(const ChannelStep step,
                        BatchNormStep(*match.node("norm"),
                                      *match.value("layer"), layer, effects));
  const auto folded = [&](Builder& into) {
    return layer.BuildFolded(into, layer.input(), step.map, context.rounding);
  };
  if (!step.assumes_batch) return folded(builder);
  if (!context.may_guard) return Refuse("the rank of its result is not known");
  ABSL_ASSIGN_OR_RETURN(Value * batched, BuildRankTest(builder, layer.input(),
                                                       layer.batched_rank()));
  return BuildGuarded(match, builder, batched, folded);
}

Rules BatchNormRules(FrozenPass pass, Family layers,
                     const RuleContext& context) {
  layers.name = "weighted";
  return MakeRules(pass, {R"(graph(%x) {
            %layer = weighted(%x)
            %norm = batch_norm(%layer)
            return %norm
          })"},
                   {.families = {layers, BatchNorms()}, .shared = {"layer"}},
                   std::bind_front(Fold, context));
}

}  // namespace

Family BatchNorms() {
  return {"batch_norm",
          {"aten.batch_norm.default", "aten.native_batch_norm.default",
           "aten._native_batch_norm_legit.default",
           "aten._native_batch_norm_legit_no_training.default",
           "aten._batch_norm_no_update.default"}};
}

absl::StatusOr<ChannelStep> BatchNormStep(const Node& call, const Value& value,
                                          const WeightedLayer& layer,
                                          const Effects& effects) {
  ABSL_ASSIGN_OR_RETURN(const ChannelMap map, BatchNormMap(call, effects));
  if (IsUniform(map.scale) && IsUniform(map.shift)) {
    return ChannelStep{{map.scale[0], map.shift[0]}};
  }
  std::optional<int64_t> rank = value.type().rank();
  if (!rank) rank = call.result()->type().rank();
  if (map.scale.numel() != layer.channels() ||
      rank.value_or(layer.batched_rank()) != layer.batched_rank()) {
    return Refuse(
        "the BatchNorm works along another axis than the layer's channels");
  }
  return ChannelStep{.map = map, .assumes_batch = !rank};
}

Rules ConvBatchNormRules(const RuleContext& context) {
  return BatchNormRules(FrozenPass::kFoldConvBatchNorm, Convolutions(),
                        context);
}

Rules LinearBatchNormRules(const RuleContext& context) {
  return BatchNormRules(FrozenPass::kFoldLinearBatchNorm, Linears(), context);
}

}  // namespace graft
