#include "graft/ops/quantization.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "graft/ir/status.h"

namespace graft {
namespace {

using Granularity = Encoding::Granularity;

constexpr absl::string_view kNamespace = "quantized_decomposed.";
constexpr absl::string_view kWiden = "convert_element_type";

// What follows "quantize_" and "dequantize_", in the order of Granularity.
constexpr auto kForms = std::to_array<absl::string_view>(
    {"per_tensor", "per_channel", "per_token", "per_channel_group"});

// The operator without its namespace; empty if it is of another.
absl::string_view ShortName(const Node& node) {
  absl::string_view name = node.op();
  return node.kind() == NodeKind::kCallFunction &&
                 absl::ConsumePrefix(&name, kNamespace)
             ? name
             : "";
}

const Argument& EitherOf(const Node& node, absl::string_view first,
                         absl::string_view second) {
  return node.arg(first).is_none() ? node.arg(second) : node.arg(first);
}

bool IsChosen(const Argument& scale) {
  return scale.value() != nullptr && ChoosesRange(*scale.value()->node());
}

std::optional<Coding> ReadCoding(const Node& node,
                                 absl::string_view direction) {
  absl::string_view form = ShortName(node);
  if (!absl::ConsumePrefix(&form, direction)) return std::nullopt;
  const auto known = absl::c_find(kForms, form);
  const auto* dtype = node.arg("dtype").get_if<DType>();
  const std::optional<int64_t> min = node.arg("quant_min").AsInt();
  const std::optional<int64_t> max = node.arg("quant_max").AsInt();
  const Argument& decoded = EitherOf(node, "out_dtype", "output_dtype");
  if (known == kForms.end() || dtype == nullptr || !min || !max ||
      !(decoded.is_none() || decoded.get_if<DType>() != nullptr) ||
      !node.arg("axis").is_literal() || !node.arg("group_size").is_literal()) {
    return std::nullopt;
  }
  const Argument& scale = EitherOf(node, "scale", "scales");
  const Argument& zero_point = EitherOf(node, "zero_point", "zero_points");
  std::optional<RangeChoice> choice;
  if (IsChosen(scale)) choice = AsRangeChoice(*scale.value()->node());
  const bool symmetric =
      choice ? choice->encoding.grid.symmetric
             : *min < 0 && (zero_point.is_none() || zero_point.AsInt() == 0);
  return Coding{
      .encoding = {.grid = {*dtype, *min, *max, symmetric},
                   .granularity =
                       static_cast<Granularity>(known - kForms.begin()),
                   .axis = node.arg("axis").AsInt().value_or(0),
                   .group_size = node.arg("group_size").AsInt().value_or(0),
                   .dynamic = IsChosen(scale)},
      .input = node.arg("input"),
      .scale = scale,
      .zero_point = zero_point,
      .decoded =
          decoded.is_none() ? DType::kFloat32 : *decoded.get_if<DType>()};
}

// `op` has its overload.
absl::StatusOr<Node*> Call(Builder& builder, absl::string_view op,
                           std::vector<Argument> args,
                           std::vector<Type> types) {
  std::vector<std::string> names(types.size(),
                                 std::string(op.substr(0, op.find('.'))));
  return builder.Insert({.target = absl::StrCat(kNamespace, op),
                         .args = std::move(args),
                         .result_types = std::move(types),
                         .result_names = std::move(names)});
}

absl::StatusOr<Node*> InsertCoding(Builder& builder, const Coding& coding,
                                   bool decodes) {
  const Encoding& encoding = coding.encoding;
  const Type type = Retyped(*coding.input.value(),
                            decodes ? coding.decoded : encoding.element());
  if (encoding.is_float()) {
    return Call(builder, absl::StrCat(kWiden, ".no_fuse"),
                {coding.input, *type.dtype}, {type});
  }
  const Granularity granularity = encoding.granularity;
  std::vector<Argument> args = {coding.input, coding.scale, coding.zero_point};
  if (granularity == Granularity::kChannel) args.emplace_back(encoding.axis);
  args.insert(args.end(),
              {encoding.grid.min, encoding.grid.max, encoding.element()});
  if (granularity == Granularity::kGroup)
    args.emplace_back(encoding.group_size);
  if (decodes && granularity >= Granularity::kRow)
    args.emplace_back(coding.decoded);
  const bool takes_tensors =
      granularity == Granularity::kTensor && !coding.scale.is_literal();
  ABSL_ASSIGN_OR_RETURN(
      Node * call, Call(builder,
                        absl::StrCat(decodes ? "dequantize_" : "quantize_",
                                     kForms[static_cast<size_t>(granularity)],
                                     takes_tensors ? ".tensor" : ".default"),
                        std::move(args), {type}));
  if (decodes && granularity < Granularity::kRow &&
      coding.decoded != DType::kFloat32) {
    ABSL_RETURN_IF_ERROR(
        builder.graph().SetArgument(call, "out_dtype", coding.decoded));
  }
  return call;
}

}  // namespace

bool IsQuantizationCall(const Node& node) { return !ShortName(node).empty(); }

bool IsQuantize(const Node& node) {
  return absl::StartsWith(ShortName(node), "quantize_");
}

bool IsDequantize(const Node& node) {
  return absl::StartsWith(ShortName(node), "dequantize_") ||
         ShortName(node) == kWiden;
}

bool ChoosesRange(const Node& node) {
  return absl::StrContains(ShortName(node), "choose_qparams");
}

bool IsRounding(const Node& node) {
  return IsQuantize(node) || absl::StartsWith(ShortName(node), "fake_quant_") ||
         absl::StartsWith(node.op(), "aten.fake_quantize_per_") ||
         absl::StartsWith(node.op(), "aten._fake_quantize_learnable_") ||
         node.op() == "aten.fused_moving_avg_obs_fake_quant";
}

bool IsQuantizedKernel(const Node& node) {
  return node.kind() == NodeKind::kCallFunction &&
         (absl::StartsWith(node.op(), "quantized.") ||
          absl::StartsWith(node.op(), "aten.quantized_"));
}

std::optional<Coding> AsQuantize(const Node& node) {
  return ReadCoding(node, "quantize_");
}

std::optional<Coding> AsDequantize(const Node& node) {
  if (ShortName(node) != kWiden) return ReadCoding(node, "dequantize_");
  const Argument& input = node.arg("input");
  const auto* decoded = node.arg("dtype").get_if<DType>();
  if (input.value() == nullptr || !input.value()->type().dtype ||
      decoded == nullptr)
    return std::nullopt;
  const Encoding encoding = Encoding::Floats(*input.value()->type().dtype);
  if (!encoding.is_float()) return std::nullopt;
  return Coding{.encoding = encoding, .input = input, .decoded = *decoded};
}

std::optional<RangeChoice> AsRangeChoice(const Node& node) {
  const absl::string_view name = ShortName(node);
  const auto* dtype = node.arg("dtype").get_if<DType>();
  if (dtype == nullptr || node.results().size() != 2) return std::nullopt;
  if (name == "choose_qparams_per_token") {
    return RangeChoice{{.grid = {*dtype, -127, 127, true},
                        .granularity = Granularity::kRow,
                        .dynamic = true},
                       node.arg("input")};
  }
  const bool symmetric = name == "choose_qparams_symmetric";
  const std::optional<int64_t> min = node.arg("quant_min").AsInt();
  const std::optional<int64_t> max = node.arg("quant_max").AsInt();
  const std::optional<double> least_scale = node.arg("eps").AsNumber();
  if ((!symmetric && name != "choose_qparams") || !min || !max || !least_scale)
    return std::nullopt;
  return RangeChoice{{.grid = {*dtype, *min, *max, symmetric}, .dynamic = true},
                     node.arg("input"),
                     *least_scale};
}

absl::StatusOr<Node*> InsertQuantize(Builder& builder, const Coding& coding) {
  return InsertCoding(builder, coding, /*decodes=*/false);
}

absl::StatusOr<Node*> InsertDequantize(Builder& builder, const Coding& coding) {
  return InsertCoding(builder, coding, /*decodes=*/true);
}

absl::StatusOr<Node*> InsertRangeChoice(Builder& builder,
                                        const Encoding& encoding,
                                        Value* input) {
  const IntegerGrid& grid = encoding.grid;
  if (encoding.granularity == Granularity::kRow && grid.symmetric) {
    Type rows = Retyped(*input, DType::kFloat32);
    if (rows.rank().value_or(0) > 0) rows.shape->back() = Dim::Static(1);
    return Call(builder, "choose_qparams_per_token.default",
                {input, grid.dtype}, {rows, rows});
  }
  if (encoding.granularity != Granularity::kTensor) {
    return absl::UnimplementedError(
        "a dynamic range is that of a tensor, or a symmetric one of each row");
  }
  const double least_scale = std::numeric_limits<float>::epsilon();
  return Call(
      builder,
      grid.symmetric ? "choose_qparams_symmetric.tensor"
                     : "choose_qparams.tensor",
      {input, grid.min, grid.max, least_scale, grid.dtype},
      {Type::Tensor(DType::kFloat64, {1}), Type::Tensor(DType::kInt64, {1})});
}

Type Retyped(const Value& value, DType dtype) {
  Type type = Type::Tensor(dtype);
  type.shape = value.type().shape;
  return type;
}

}  // namespace graft
