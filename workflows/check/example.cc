#include "graft/workflows/check/example.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"

namespace graft::checking {
namespace {

constexpr auto kFormats = std::to_array<NumberFormat>({
    {DType::kFloat32, -FLT_MAX, FLT_MAX, FLT_MIN, FLT_TRUE_MIN, FLT_EPSILON},
    {DType::kFloat64, -DBL_MAX, DBL_MAX, DBL_MIN, DBL_TRUE_MIN, DBL_EPSILON},
    {DType::kBFloat16, -0x1.fep127, 0x1.fep127, FLT_MIN, 0x1p-133, 0x1p-7},
    {DType::kFloat16, -65504, 65504, 0x1p-14, 0x1p-24, 0x1p-10},
    // The nearest that a double holds.
    {DType::kInt64, -0x1p63, 0x1p63 - 1024},
    {DType::kInt32, -0x1p31, 0x1p31 - 1},
    {DType::kInt16, -32768, 32767},
    {DType::kInt8, -128, 127},
    {DType::kUInt8, 0, 255},
    {DType::kBool, 0, 1},
});

}  // namespace

int64_t CountElements(absl::Span<const int64_t> sizes) {
  constexpr int64_t kTooMany = kMaxElements + 1;
  int64_t count = 1;
  for (const int64_t size : sizes) {
    count = std::min(count * std::min(size, kTooMany), kTooMany);
  }
  return count;
}

Layout TensorSpec::EffectiveLayout() const {
  if (elements.size() < 2) return Layout::kContiguous;
  const size_t rank = sizes.size();
  bool has_effect = true;
  if (layout == Layout::kTransposed) {
    has_effect = rank >= 2 && sizes[rank - 1] > 1 && sizes[rank - 2] > 1;
  } else if (layout == Layout::kChannelsLast) {
    has_effect = rank >= 3 && sizes[1] > 1 &&
                 CountElements(absl::MakeConstSpan(sizes).subspan(2)) > 1;
  } else if (layout == Layout::kExpanded) {
    has_effect = sizes[0] > 1;
  }
  return has_effect ? layout : Layout::kContiguous;
}

Operand Operand::Literal(Argument literal) {
  return {.kind = Kind::kLiteral, .literal = std::move(literal)};
}

Operand Operand::Tensor(TensorSpec tensor) {
  return {.kind = Kind::kTensor, .tensors = {std::move(tensor)}};
}

void FollowAlias(Example& example, size_t index) {
  Operand& operand = example[index];
  if (!operand.alias_of) return;
  const Operand& source = example[*operand.alias_of];
  if (source.kind == Operand::Kind::kTensor) {
    operand.tensors = source.tensors;
  } else {
    operand.alias_of.reset();
  }
}

absl::Span<const NumberFormat> NumberFormats() { return kFormats; }

const NumberFormat* FormatOf(DType dtype) {
  const auto* found = std::ranges::find(kFormats, dtype, &NumberFormat::dtype);
  return found == kFormats.end() ? nullptr : found;
}

double Fit(DType dtype, double number) {
  const NumberFormat* format = FormatOf(dtype);
  if (format == nullptr || IsFloatingPoint(dtype)) return number;
  if (dtype == DType::kBool) return number > 0 ? 1 : 0;
  if (std::isnan(number)) return 0;
  if (format->lowest == 0) number = std::abs(number);
  // Adding 0 makes -0 plain 0.
  return std::clamp(std::round(number), format->lowest, format->highest) + 0.0;
}

void ResizeAxis(TensorSpec& tensor, size_t axis, int64_t size, int64_t start) {
  const int64_t old_size = tensor.sizes[axis];
  tensor.sizes[axis] = size;
  const int64_t count = CountElements(tensor.sizes);
  const int64_t inner =
      CountElements(absl::MakeConstSpan(tensor.sizes).subspan(axis + 1));
  std::vector<double> elements(count, 1);
  for (int64_t i = 0; i < count && !tensor.elements.empty(); ++i) {
    const int64_t position = (i / inner % size + start) % old_size;
    const int64_t from =
        (i / inner / size * old_size + position) * inner + i % inner;
    elements[i] = tensor.elements[from % std::ssize(tensor.elements)];
  }
  tensor.elements = std::move(elements);
}

void ReplaceSize(Example& example, int64_t from, int64_t to) {
  for (Operand& operand : example) {
    if (std::optional<Sizes> list = operand.literal.AsInts()) {
      absl::c_replace(*list, from, to);
      operand.literal = Argument::Ints(*list);
    }
    for (TensorSpec& tensor : operand.tensors) {
      for (size_t axis = 0; axis < tensor.sizes.size(); ++axis) {
        if (tensor.sizes[axis] == from) ResizeAxis(tensor, axis, to);
      }
    }
  }
}

}  // namespace graft::checking
