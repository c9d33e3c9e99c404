#include "graft/workflows/diff/encodings.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ops/groups.h"
#include "graft/ops/quantization.h"

namespace graft {
namespace {

std::string Describe(const Encoding& encoding, absl::string_view what) {
  if (encoding.is_float())
    return absl::StrCat(DTypeName(encoding.element()), " ", what);
  // Weights that leave one bit unused are still stored in eight.
  const int used = std::bit_width(
      static_cast<uint64_t>(encoding.grid.max - encoding.grid.min));
  std::string text =
      absl::StrCat(encoding.grid.min < 0 ? "int" : "uint",
                   std::bit_ceil(static_cast<unsigned>(used)), " ", what);
  switch (encoding.granularity) {
    case Encoding::Granularity::kChannel:
      return text + " by channel";
    case Encoding::Granularity::kRow:
      return text + " by row";
    case Encoding::Granularity::kGroup:
      return absl::StrCat(text, " in groups of ", encoding.group_size);
    case Encoding::Granularity::kTensor:
      break;
  }
  return text;
}

// Empty unless `node` decodes.
std::string DescribeDecoding(const Node& node, absl::string_view what) {
  if (const auto matrix = AsGroupedMatrix(node))
    return Describe(matrix->encoding, what);
  if (const auto rounding = AsBlockRounding(node)) {
    return Describe(GroupedEncoding(8, rounding->block_size), what);
  }
  if (const auto coding = AsDequantize(node))
    return Describe(coding->encoding, what);
  return IsDequantize(node) ? absl::StrCat("quantized ", what) : "";
}

}  // namespace

std::string DescribeEncodings(const Node& call,
                              absl::FunctionRef<bool(const Node&)> is_weight) {
  std::vector<std::string> parts;
  for (const bool weights : {true, false}) {
    for (const Value* operand : call.operands()) {
      const Node& maker = *operand->node();
      if (is_weight(maker) != weights) continue;
      const std::string part =
          DescribeDecoding(maker, weights ? "weights" : "inputs");
      if (!part.empty() && std::ranges::count(parts, part) == 0)
        parts.push_back(part);
    }
  }
  return absl::StrJoin(parts, ", ");
}

}  // namespace graft
