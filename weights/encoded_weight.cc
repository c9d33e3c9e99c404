#include "graft/weights/encoded_weight.h"

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/model/constants.h"
#include "graft/ops/groups.h"
#include "graft/ops/quantization.h"
#include "graft/weights/grouped_weight.h"

namespace graft {
namespace {

using Granularity = Encoding::Granularity;

bool IsFinite(const at::Tensor& tensor) {
  const auto [least, greatest] = tensor.aminmax();
  return least.isfinite().item<bool>() && greatest.isfinite().item<bool>();
}

EncodedWeight RoundToIntegers(const at::Tensor& weight,
                              const Encoding& encoding) {
  const IntegerGrid& grid = encoding.grid;
  const at::Tensor rows = encoding.granularity == Granularity::kChannel
                              ? weight.movedim(encoding.axis, 0).flatten(1)
                              : weight.reshape({1, -1});
  const std::vector<float> least = ToFloats(rows.amin(1));
  const std::vector<float> greatest = ToFloats(rows.amax(1));
  std::vector<float> scales;
  std::vector<int64_t> zero_points;
  for (size_t row = 0; row < least.size(); ++row) {
    const GridParameters fitted = FitGrid({least[row], greatest[row]}, grid);
    scales.push_back(fitted.scale);
    zero_points.push_back(fitted.zero_point);
  }
  EncodedWeight encoded = {
      .scales = AlongAxis(at::tensor(scales), weight.dim(), encoding.axis),
      .zero_points =
          AlongAxis(at::tensor(zero_points), weight.dim(), encoding.axis),
      .encoding = encoding};
  encoded.values = weight.div(encoded.scales)
                       .round_()
                       .add_(encoded.zero_points)
                       .clamp_(grid.min, grid.max)
                       .to(ToScalarType(grid.dtype))
                       .contiguous();
  return encoded;
}

}  // namespace

std::vector<int64_t> EncodedWeight::sizes() const {
  if (!is_grouped()) return values.sizes().vec();
  if (transposed) return {columns, values.size(0)};
  return {values.size(0), columns};
}

at::Tensor EncodedWeight::ToFloat() const {
  if (is_grouped()) return DecodeGroups(*this);
  at::Tensor floats = values.to(at::kFloat);
  if (zero_points.defined()) floats = floats.sub(zero_points.to(at::kFloat));
  return scales.defined() ? floats.mul(scales).to(at::kFloat) : floats;
}

EncodedWeight EncodedWeight::Permuted(at::IntArrayRef axes) const {
  EncodedWeight permuted = *this;
  if (is_grouped()) {
    permuted.transposed = transposed != (axes.front() == 1);
    return permuted;
  }
  for (at::Tensor* part :
       {&permuted.values, &permuted.scales, &permuted.zero_points}) {
    if (part->defined()) *part = part->permute(axes);
  }
  if (encoding.granularity == Granularity::kChannel) {
    permuted.encoding.axis =
        std::ranges::find(axes, encoding.axis) - axes.begin();
  }
  return permuted;
}

std::optional<std::vector<float>> EncodedWeight::SymmetricScales() const {
  if (is_grouped() || values.scalar_type() != at::kChar || !scales.defined() ||
      scales.numel() != scales.size(0) ||
      (zero_points.defined() && zero_points.any().item<bool>())) {
    return std::nullopt;
  }
  return ToFloats(scales.flatten().expand({values.size(0)}));
}

std::vector<float> ToFloats(const at::Tensor& tensor) {
  const at::Tensor floats = tensor.to(at::kFloat).contiguous();
  const float* data = floats.const_data_ptr<float>();
  return {data, data + floats.numel()};
}

absl::StatusOr<EncodedWeight> Encode(const at::Tensor& weight,
                                     const Encoding& encoding) {
  if (encoding.is_float()) {
    const at::ScalarType dtype = ToScalarType(encoding.element());
    const at::Tensor values = weight.to(dtype).contiguous();
    if (IsFinite(values))
      return EncodedWeight{.values = values, .encoding = encoding};
    return absl::InvalidArgumentError(absl::StrCat(
        "its weight does not fit ", c10::getDtypeNames(dtype).first));
  }
  if (encoding.dynamic || encoding.granularity == Granularity::kRow) {
    return absl::UnimplementedError(
        "a weight has one fixed scale, or one for each channel or group");
  }
  if (!IsFinite(weight))
    return absl::InvalidArgumentError("its weight is not finite");
  if (encoding.granularity == Granularity::kGroup)
    return EncodeGroups(weight, encoding);
  return RoundToIntegers(weight, encoding);
}

absl::StatusOr<Node*> InsertEncodedWeight(Builder& builder,
                                          absl::string_view name,
                                          const EncodedWeight& weight) {
  if (weight.is_grouped()) return InsertGroups(builder, name, weight);
  const auto constant = [&](absl::string_view suffix,
                            const at::Tensor& tensor) {
    return builder.Constant(absl::StrCat(name, "_", suffix),
                            MakePayload(tensor));
  };
  const Encoding& encoding = weight.encoding;
  Coding coding = {
      .encoding = encoding,
      .input = constant(c10::getDtypeNames(weight.values.scalar_type()).first,
                        weight.values)};
  if (encoding.granularity == Granularity::kChannel) {
    coding.scale = constant("scale", weight.scales.flatten());
    if (!encoding.grid.symmetric)
      coding.zero_point = constant("zero_point", weight.zero_points.flatten());
  } else if (!encoding.is_float()) {
    coding.scale = weight.scales.item<double>();
    coding.zero_point = weight.zero_points.item<int64_t>();
  }
  return InsertDequantize(builder, coding);
}

std::optional<EncodedWeight> ReadEncodedWeight(
    const Node& node,
    absl::FunctionRef<std::optional<at::Tensor>(const Argument&)> constant) {
  if (const std::optional<GroupedMatrix> matrix = AsGroupedMatrix(node))
    return ReadGroups(*matrix, constant);
  const std::optional<Coding> coding = AsDequantize(node);
  if (!coding || coding->decoded != DType::kFloat32) return std::nullopt;
  const Encoding& encoding = coding->encoding;
  const std::optional<at::Tensor> values = constant(coding->input);
  if (!values || ToDType(values->scalar_type()) != encoding.element())
    return std::nullopt;
  EncodedWeight weight = {.values = *values, .encoding = encoding};
  if (encoding.is_float()) return weight;

  const int64_t rank = values->dim();
  if (values->element_size() != 1 ||
      encoding.granularity > Granularity::kChannel || encoding.axis < 0 ||
      encoding.axis >= rank) {
    return std::nullopt;
  }
  const bool per_channel = encoding.granularity == Granularity::kChannel;
  for (const auto& [argument, part] :
       {std::pair(&coding->scale, &weight.scales),
        std::pair(&coding->zero_point, &weight.zero_points)}) {
    if (argument->is_none()) continue;
    std::optional<at::Tensor> tensor;
    if (per_channel) {
      tensor = constant(*argument);
    } else if (const std::optional<double> number = argument->AsNumber()) {
      tensor = at::scalar_tensor(*number, at::kFloat);
    }
    if (!tensor ||
        tensor->numel() != (per_channel ? values->size(encoding.axis) : 1))
      return std::nullopt;
    *part = AlongAxis(*tensor, rank, encoding.axis);
  }
  return weight;
}

at::Tensor AlongAxis(const at::Tensor& vector, int64_t rank, int64_t axis) {
  std::vector<int64_t> sizes(rank, 1);
  sizes[axis] = vector.numel();
  return vector.reshape(sizes);
}

}  // namespace graft
