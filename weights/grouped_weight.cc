#include "graft/weights/grouped_weight.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/tensor.h>

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/model/constants.h"

namespace graft {
namespace {

// Below this, a float16 has fewer than six bits left.
constexpr double kLeastCompactScale = 0x1p-19;

bool HasFourBits(const IntegerGrid& grid) {
  return grid.min >= -kNibbleOffset && grid.max < kNibbleOffset;
}

bool IsPacked(const EncodedWeight& weight) { return weight.values.dim() == 3; }

}  // namespace

at::Tensor InGroups(const at::Tensor& matrix, int64_t group_size) {
  const int64_t groups = CountGroups(matrix.size(1), group_size);
  const int64_t missing = groups * group_size - matrix.size(1);
  return (missing > 0 ? at::constant_pad_nd(matrix, {0, missing}) : matrix)
      .reshape({matrix.size(0), groups, group_size});
}

at::Tensor ExtremeScales(const at::Tensor& matrix, const Encoding& encoding) {
  const at::Tensor groups = InGroups(matrix, encoding.group_size);
  const at::Tensor least = groups.amin(2);
  const at::Tensor greatest = groups.amax(2);
  const IntegerGrid& grid = encoding.grid;
  if (grid.min == -grid.max) return greatest.maximum(least.neg()).div(grid.max);
  // The scale's sign turns the longer end of the grid towards the extreme.
  return greatest.where(greatest.gt(least.neg()), least).div(grid.min);
}

at::Tensor CompactScales(const at::Tensor& scales) {
  const at::Tensor compact = scales.to(at::kHalf).to(at::kFloat);
  const at::Tensor largest = scales.abs().amax(1);
  const at::Tensor spoilt =
      largest.gt(0).logical_and(largest.lt(kLeastCompactScale));
  return compact.isfinite().all().item<bool>() && !spoilt.any().item<bool>()
             ? compact
             : scales;
}

EncodedWeight PackGroups(const at::Tensor& levels, const at::Tensor& scales,
                         const Encoding& encoding) {
  at::Tensor values = InGroups(levels.to(at::kChar), encoding.group_size);
  if (HasFourBits(encoding.grid)) {
    const auto halves = at::constant_pad_nd(values, {0, values.size(2) % 2})
                            .add_(kNibbleOffset)
                            .to(at::kByte)
                            .chunk(2, 2);
    values = halves[0].bitwise_or(halves[1].bitwise_left_shift(4));
  } else {
    values = values.flatten(1);
  }
  const at::Tensor compact = scales.to(at::kHalf);
  return {.values = values.contiguous(),
          .scales = (compact.to(at::kFloat).equal(scales) ? compact : scales)
                        .contiguous(),
          .encoding = encoding,
          .columns = levels.size(1)};
}

absl::StatusOr<EncodedWeight> EncodeGroups(const at::Tensor& matrix,
                                           const Encoding& encoding) {
  if (matrix.dim() != 2 || !encoding.grid.symmetric ||
      encoding.element() != DType::kInt8) {
    return absl::InvalidArgumentError(
        "only a matrix has groups, of integers around zero");
  }
  if (encoding.group_size < 2) {
    return absl::InvalidArgumentError("a group has 2 numbers or more");
  }
  const at::Tensor scales = CompactScales(ExtremeScales(matrix, encoding));
  const at::Tensor levels = InGroups(matrix, encoding.group_size)
                                .div(scales.unsqueeze(2))
                                .nan_to_num_(0, 0, 0)
                                .round_()
                                .clamp_(encoding.grid.min, encoding.grid.max);
  return PackGroups(levels.flatten(1).narrow(1, 0, matrix.size(1)), scales,
                    encoding);
}

GroupedRows EncodedWeight::Rows(int64_t first, int64_t last) const {
  at::Tensor rows = values.slice(0, first, last);
  if (IsPacked(*this)) {
    rows = at::cat({rows.bitwise_and(15), rows.bitwise_right_shift(4)}, 2)
               .narrow(2, 0, encoding.group_size)
               .flatten(1)
               .to(at::kChar)
               .sub_(kNibbleOffset);
  }
  // The model never reads what fills the last group, so it could be anything.
  if (rows.size(1) > columns) {
    rows = InGroups(rows.narrow(1, 0, columns), encoding.group_size).flatten(1);
  }
  return {rows.contiguous(),
          scales.slice(0, first, last).to(at::kFloat).contiguous()};
}

at::Tensor DecodeGroups(const EncodedWeight& weight) {
  const GroupedRows rows = weight.Rows(0, weight.values.size(0));
  const at::Tensor matrix = InGroups(rows.values, weight.encoding.group_size)
                                .to(at::kFloat)
                                .mul_(rows.scales.unsqueeze(2))
                                .flatten(1)
                                .narrow(1, 0, weight.columns);
  return weight.transposed ? matrix.t() : matrix;
}

absl::StatusOr<Node*> InsertGroups(Builder& builder, absl::string_view name,
                                   const EncodedWeight& weight) {
  const auto constant = [&](absl::string_view suffix,
                            const at::Tensor& tensor) {
    return builder.Constant(absl::StrCat(name, "_", suffix),
                            MakePayload(tensor));
  };
  const bool packed = IsPacked(weight);
  GroupedMatrix matrix = {
      .values = constant(packed ? "int4" : "int8", weight.values),
      .scales = constant("scale", weight.scales),
      .offset =
          constant("offset", at::tensor(packed ? float{kNibbleOffset} : 0.0F)),
      .encoding = weight.encoding,
      .packed = packed,
      .transposed = weight.transposed};
  if (weight.columns % weight.encoding.group_size != 0) {
    matrix.columns = weight.columns;
  }
  return InsertGroupedMatrix(builder, matrix);
}

std::optional<EncodedWeight> ReadGroups(
    const GroupedMatrix& matrix,
    absl::FunctionRef<std::optional<at::Tensor>(const Argument&)> constant) {
  const std::optional<at::Tensor> values = constant(matrix.values);
  const std::optional<at::Tensor> scales = constant(matrix.scales);
  const std::optional<at::Tensor> offset = constant(matrix.offset);
  if (!values || !scales || !offset || scales->dim() != 2 ||
      !scales->is_floating_point() || offset->scalar_type() != at::kFloat ||
      offset->numel() != 1 ||
      offset->item<float>() != (matrix.packed ? kNibbleOffset : 0)) {
    return std::nullopt;
  }
  const int64_t size = matrix.encoding.group_size;
  const int64_t rows = scales->size(0);
  const int64_t groups = scales->size(1);
  const bool fits =
      matrix.packed
          ? values->scalar_type() == at::kByte &&
                values->sizes().equals({rows, groups, CountGroups(size, 2)})
          : values->scalar_type() == at::kChar &&
                values->sizes().equals({rows, groups * size});
  const int64_t columns = matrix.columns.value_or(groups * size);
  if (!fits || CountGroups(columns, size) != groups) return std::nullopt;
  return EncodedWeight{.values = *values,
                       .scales = *scales,
                       .encoding = matrix.encoding,
                       .columns = columns,
                       .transposed = matrix.transposed};
}

}  // namespace graft
