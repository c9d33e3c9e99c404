// With running statistics, BatchNorm is a scale and a shift along axis 1.
// A layer takes them in if axis 1 is its axis of channels, or if they are the
// same all along the axis.

#include <optional>

#include "absl/strings/str_cat.h"
#include "graft/freezing/passes/channel_steps.h"
#include "graft/freezing/passes/foldable_layer.h"
#include "graft/freezing/passes/guard.h"
#include "graft/freezing/passes/rules.h"
#include "graft/ops/batch_norm.h"

namespace graft {
namespace {

absl::StatusOr<ChannelMap> MapOf(const BatchNorm& norm,
                                 const Effects& effects) {
  if (norm.may_use_batch_statistics())
    return Refuse("the BatchNorm uses the statistics of the batch");
  const std::optional<double> epsilon = norm.epsilon.AsNumber();
  if (!epsilon) return Refuse("the BatchNorm's eps is not constant");

  std::optional<int64_t> length;
  const auto vector =
      [&](const Argument& argument,
          absl::string_view name) -> absl::StatusOr<at::Tensor> {
    ABSL_ASSIGN_OR_RETURN(
        at::Tensor tensor,
        FoldableTensor(argument, effects,
                       absl::StrCat("the BatchNorm's ", name)));
    if (tensor.numel() != length.value_or(tensor.numel())) {
      return Refuse("the BatchNorm's tensors differ in length");
    }
    length = tensor.numel();
    return tensor;
  };
  ABSL_ASSIGN_OR_RETURN(const at::Tensor mean,
                        vector(norm.mean, "running_mean"));
  ABSL_ASSIGN_OR_RETURN(const at::Tensor variance,
                        vector(norm.variance, "running_var"));
  ABSL_ASSIGN_OR_RETURN(
      const at::Tensor weight,
      norm.weight.is_none() ? at::Tensor() : vector(norm.weight, "weight"));
  ABSL_ASSIGN_OR_RETURN(const at::Tensor bias, norm.bias.is_none()
                                                   ? at::Tensor()
                                                   : vector(norm.bias, "bias"));
  return BatchNormMap(mean, variance, *epsilon, weight, bias);
}

bool IsUniform(const at::Tensor& values) {
  return values.eq(values[0]).all().item<bool>();
}

absl::StatusOr<ChannelStep> BatchNormStep(const Node& call, const Value& value,
                                          const FoldableLayer& layer,
                                          const Effects& effects) {
  const std::optional<BatchNorm> norm = AsBatchNorm(call);
  if (!norm || norm->input.value() != &value) return Skip();
  ABSL_ASSIGN_OR_RETURN(const ChannelMap map, MapOf(*norm, effects));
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

absl::StatusOr<Value*> Fold(const PassContext& context, const Match& match,
                            const Effects& effects, Builder& builder) {
  if (IsFallback(*match.node("layer"))) return Skip();
  ABSL_RETURN_IF_ERROR(CheckSoleReader(match, "norm"));
  ABSL_ASSIGN_OR_RETURN(const FoldableLayer layer,
                        FoldableLayer::Of(*match.node("layer"), effects));
  ABSL_ASSIGN_OR_RETURN(const ChannelStep step,
                        BatchNormStep(*match.node("norm"),
                                      *match.value("layer"), layer, effects));
  const auto folded = [&](Builder& into) {
    return layer.BuildFolded(into, layer.input(), step.map,
                             context.may_round_half_weights);
  };
  if (!step.assumes_batch) return folded(builder);
  if (!context.may_guard) return Refuse("the rank of its result is not known");
  ABSL_ASSIGN_OR_RETURN(Value * batched, BuildRankTest(builder, layer.input(),
                                                       layer.batched_rank()));
  return BuildGuarded(match, builder, batched, folded);
}

template <bool kAfterConvolution>
Rules BatchNormRules(const PassContext& context) {
  Family layers = kAfterConvolution ? Convolutions() : Linears();
  layers.name = "weighted";
  return MakeRules({R"(graph(%x) {
            %layer = weighted(%x)
            %norm = batch_norm(%layer)
            return %norm
          })"},
                   {.families = {layers, {"batch_norm", BatchNormOperators()}},
                    .shared = {"layer"}},
                   std::bind_front(Fold, context));
}

template <bool kAfterConvolution>
constexpr ChainFolding kChain = {[](const Node& call, const Value& value,
                                    const FoldableLayer& layer,
                                    const Effects& effects) {
  return layer.convolves() == kAfterConvolution
             ? BatchNormStep(call, value, layer, effects)
             : Skip();
}};

}  // namespace

constinit const FrozenPass FrozenPass::kFoldConvBatchNorm = {
    .name = "fold_conv_batch_norm",
    .when = When::kUnlessExact,
    .rules = BatchNormRules<true>,
    .chain = &kChain<true>};

constinit const FrozenPass FrozenPass::kFoldLinearBatchNorm = {
    .name = "fold_linear_batch_norm",
    .when = When::kUnlessExact,
    .rules = BatchNormRules<false>,
    .chain = &kChain<false>};

}  // namespace graft
