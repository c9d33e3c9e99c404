#include "graft/model/torchscript/canonical_forms.h"

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace graft {
namespace {

// The parameters of `aten::_convolution`.
enum ConvolutionParameter : uint8_t {
  kInput,
  kWeight,
  kBias,
  kStride,
  kPadding,
  kDilation,
  kTransposed,
  kOutputPadding,
  kGroups,
};

// A list of one stands for any number of axes, so it decides nothing.
std::optional<int64_t> SpatialAxes(const std::vector<Argument>& args) {
  int64_t axes = 0;
  if (const Value* weight = args[kWeight].value();
      weight != nullptr && weight->type().rank()) {
    axes = *weight->type().rank() - 2;
  } else if (const Argument::List* stride = args[kStride].list();
             stride != nullptr && stride->size() > 1) {
    axes = std::ssize(*stride);
  }
  return axes >= 1 && axes <= 3 ? std::optional(axes) : std::nullopt;
}

void StateBatchedRank(int64_t axes, NodeSpec& call) {
  call.result_types->front().shape.emplace(axes + 2);
}

void RespellConvolution(NodeSpec& call) {
  const std::vector<Argument>& a = call.args;
  const std::optional<int64_t> axes = SpatialAxes(a);
  const std::optional<bool> transposed = a[kTransposed].AsBool();
  if (!axes || !transposed) return;
  StateBatchedRank(*axes, call);
  if (*transposed) {
    call.target = absl::StrCat("aten.conv_transpose", *axes,
                               *axes == 1 ? "d.default" : "d.input");
    call.args = {a[kInput],   a[kWeight],        a[kBias],   a[kStride],
                 a[kPadding], a[kOutputPadding], a[kGroups], a[kDilation]};
  } else {
    call.target = absl::StrCat("aten.conv", *axes, "d.default");
    call.args = {a[kInput],   a[kWeight],   a[kBias],  a[kStride],
                 a[kPadding], a[kDilation], a[kGroups]};
  }
}

bool IsArithmeticByNumber(const NodeSpec& call) {
  absl::string_view op = call.target;
  if (!absl::ConsumeSuffix(&op, ".Scalar") &&
      !absl::ConsumeSuffix(&op, ".Scalar_mode")) {
    return false;
  }
  op = FunctionalName(op);
  return (op == "aten.add" || op == "aten.sub" || op == "aten.mul" ||
          op == "aten.div") &&
         call.args[1].AsNumber();
}

}  // namespace

void RespellAsExported(NodeSpec& call) {
  if (absl::StartsWith(call.target, "aten._convolution.") ||
      call.target == "aten.convolution.default") {
    RespellConvolution(call);
  } else if (call.target == "aten._convolution_mode.default") {
    if (const std::optional<int64_t> axes = SpatialAxes(call.args)) {
      call.target = absl::StrCat("aten.conv", *axes, "d.padding");
      StateBatchedRank(*axes, call);
    }
  } else if (IsArithmeticByNumber(call)) {
    absl::StrReplaceAll({{".Scalar", ".Tensor"}}, &call.target);
  }
}

std::optional<NodeSpec> AsBatchedConvolution(const Node& node) {
  absl::string_view name = node.op();
  if (!absl::ConsumePrefix(&name, "aten.conv")) return std::nullopt;
  const bool transposed = absl::ConsumePrefix(&name, "_transpose");
  if (name != "1d" && name != "2d" && name != "3d") return std::nullopt;
  const int64_t axes = name[0] - '0';
  const Value* input = node.arg("input").value();
  if (node.result()->type().rank() != axes + 2 || input == nullptr ||
      input->type().rank()) {
    return std::nullopt;
  }
  if (absl::EndsWith(node.target(), ".padding")) {
    return NodeSpec{.target = "aten._convolution_mode.default",
                    .args = {node.args().begin(), node.args().end()}};
  }
  return NodeSpec{
      .target = "aten.convolution.default",
      .args = {node.arg("input"), node.arg("weight"), node.arg("bias"),
               node.arg("stride"), node.arg("padding"), node.arg("dilation"),
               transposed,
               transposed ? node.arg("output_padding")
                          : Argument(Argument::List(axes, Argument(0))),
               node.arg("groups")}};
}

}  // namespace graft
