// Arithmetic with a constant k is a scale or a shift of the convolution y:
//
//   y + α·k    y − α·k    k + α·y    k − α·y    y·k    y / k
//
// It folds if k broadcasts along the channels alone, and changes neither the
// dtype nor the rank.

#include <ATen/OpMathType.h>
#include <ATen/ops/result_type.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "graft/freezing/passes/channel_steps.h"
#include "graft/freezing/passes/foldable_layer.h"
#include "graft/freezing/passes/guard.h"
#include "graft/freezing/passes/rules.h"
#include "graft/model/constants.h"

namespace graft {
namespace {

at::Tensor Number(double value) {
  return at::scalar_tensor(value, at::kDouble);
}

absl::Status CheckBroadcast(const at::Tensor& constant,
                            const FoldableLayer& layer) {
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
  const absl::string_view op = FunctionalName(node.op());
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
absl::StatusOr<Value*> BuildBatchedInput(const FoldableLayer& layer,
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

// The other operand of `call`.
const Argument& OperandBeside(const Node& call, const Value& value) {
  return call.arg(call.arg(0).value() == &value ? 1 : 0);
}

bool IsNegation(const Node& call) {
  return FunctionalName(call.op()) == "aten.neg";
}

bool IsArithmeticWithConstant(const Node& call, const Value& value,
                              const Effects& effects) {
  const Argument& k = OperandBeside(call, value);
  return IsNegation(call) || k.AsNumber() || ConstantTensor(k, effects);
}

absl::StatusOr<ChannelStep> ArithmeticStep(const Node& call, const Value& value,
                                           const FoldableLayer& layer,
                                           const Effects& effects) {
  if (!IsArithmeticWithConstant(call, value, effects)) return Skip();
  if (IsNegation(call)) return ChannelStep{{.scale = Number(-1)}};
  const Argument& k = OperandBeside(call, value);
  const std::optional<at::Tensor> tensor = ConstantTensor(k, effects);
  if (tensor) {
    ABSL_RETURN_IF_ERROR(CheckBroadcast(*tensor, layer));
  }
  // The call rounds its constant like this, and a long chain would compound the
  // difference.
  const at::Tensor constant =
      (tensor ? tensor->detach().flatten() : Number(*k.AsNumber()))
          .to(at::toOpMathType(layer.weight().scalar_type()))
          .to(at::kDouble);
  if (!constant.isfinite().all().item<bool>())
    return Refuse("the constant is not finite");
  ABSL_ASSIGN_OR_RETURN(const ChannelMap map,
                        MapOf(call, call.arg(0).value() == &value, constant));
  std::optional<int64_t> rank = value.type().rank();
  if (!rank) rank = layer.input()->type().rank();
  const bool may_add_axis =
      tensor && tensor->dim() == layer.batched_rank() && rank != tensor->dim();
  return ChannelStep{
      .map = map, .assumes_batch = may_add_axis, .may_add_axis = may_add_axis};
}

absl::StatusOr<Value*> Fold(const PassContext& context, const Match& match,
                            const Effects& effects, Builder& builder) {
  const Node& call = *match.node("y");
  const Value& value = *match.value("layer");
  if (!IsArithmeticWithConstant(call, value, effects)) return Skip();
  ABSL_RETURN_IF_ERROR(CheckSoleReader(match, "y"));
  ABSL_ASSIGN_OR_RETURN(const FoldableLayer layer,
                        FoldableLayer::Of(*value.node(), effects));
  ABSL_ASSIGN_OR_RETURN(const ChannelStep step,
                        ArithmeticStep(call, value, layer, effects));
  Value* input = layer.input();
  if (step.assumes_batch) {
    if (!context.may_guard) {
      return Refuse("the rank of its result is not known to be the constant's");
    }
    ABSL_ASSIGN_OR_RETURN(input, BuildBatchedInput(layer, builder));
  }
  return layer.BuildFolded(builder, input, step.map,
                           context.may_round_half_weights);
}

Family Arithmetic(std::initializer_list<absl::string_view> names) {
  Family arithmetic = {"arithmetic", {}};
  for (absl::string_view name : names) {
    for (absl::string_view overload : {".Tensor", ".Scalar"}) {
      arithmetic.targets.push_back(absl::StrCat("aten.", name, overload));
    }
  }
  return arithmetic;
}

Rules ArithmeticRules(const Family& arithmetic, const PassContext& context) {
  return MakeRules({R"(graph(%x, %k) {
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

Family Shifts() { return Arithmetic({"add", "add_", "sub", "sub_", "rsub"}); }

Family Scalings() { return Arithmetic({"mul", "mul_", "div", "div_"}); }

// TorchScript spells k − y as −y + k.
Family Negations() {
  return {"neg", {"aten.neg.default", "aten.neg_.default"}};
}

Rules ConvAddOrSubRules(const PassContext& context) {
  return ArithmeticRules(Shifts(), context);
}

Rules ConvMulOrDivRules(const PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Rule> rules,
                        ArithmeticRules(Scalings(), context));
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<Rule> negation,
      MakeRules(
          {"graph(%x) { %layer = conv(%x)  %y = neg(%layer)  return %y }"},
          {.families = {Convolutions(), Negations()}, .shared = {"layer"}},
          std::bind_front(Fold, context)));
  rules.push_back(negation.front());
  return rules;
}

absl::StatusOr<ChannelStep> ShiftStep(const Node& call, const Value& value,
                                      const FoldableLayer& layer,
                                      const Effects& effects) {
  static const absl::NoDestructor<Family> kShifts(Shifts());
  return layer.convolves() && IsOf(*kShifts, call)
             ? ArithmeticStep(call, value, layer, effects)
             : Skip();
}

absl::StatusOr<ChannelStep> ScalingStep(const Node& call, const Value& value,
                                        const FoldableLayer& layer,
                                        const Effects& effects) {
  static const absl::NoDestructor<Family> kScalings(Scalings());
  static const absl::NoDestructor<Family> kNegations(Negations());
  return layer.convolves() &&
                 (IsOf(*kScalings, call) || IsOf(*kNegations, call))
             ? ArithmeticStep(call, value, layer, effects)
             : Skip();
}

constexpr ChainFolding kShiftChain = {ShiftStep};
constexpr ChainFolding kScalingChain = {ScalingStep};

}  // namespace

constinit const FrozenPass FrozenPass::kFoldConvAddOrSub = {
    .name = "fold_conv_add_or_sub",
    .when = When::kUnlessExact,
    .rules = ConvAddOrSubRules,
    .chain = &kShiftChain};

constinit const FrozenPass FrozenPass::kFoldConvMulOrDiv = {
    .name = "fold_conv_mul_or_div",
    .when = When::kUnlessExact,
    .rules = ConvMulOrDivRules,
    .chain = &kScalingChain};

}  // namespace graft
