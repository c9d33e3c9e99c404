#include "graft/workflows/check/assumptions.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "graft/workflows/check/tensors.h"

namespace graft::checking {
namespace {

using ElementTest = bool (*)(Element);

constexpr auto kElementTests =
    std::to_array<std::pair<absl::string_view, ElementTest>>({
        {"finite", [](Element x) { return std::isfinite(x); }},
        {"moderate",
         [](Element x) {
           return x == 0 || (std::abs(x) >= 1 / kModerateLimit &&
                             std::abs(x) <= kModerateLimit);
         }},
        {"positive", [](Element x) { return x > 0; }},
        {"nonnegative", [](Element x) { return x >= 0; }},
        {"nonzero", [](Element x) { return x != 0; }},
        {kUnsignedZeros, [](Element) { return true; }},
    });

// A boolean mask is true where it attends, as in PyTorch's attention.
bool HasNoRowMasked(const at::Tensor& mask) {
  const std::vector<Element> elements = ElementsOf(mask);
  const size_t row = mask.dim() == 0 ? 1 : mask.size(-1);
  if (row == 0) return false;
  const auto attends = [&](Element x) {
    return mask.scalar_type() == at::kBool ? x != 0 : x >= -kModerateLimit;
  };
  for (size_t start = 0; start < elements.size(); start += row) {
    if (absl::c_none_of(absl::MakeConstSpan(elements).subspan(start, row),
                        attends)) {
      return false;
    }
  }
  return true;
}

}  // namespace

absl::StatusOr<bool> IsKept(const BoundAssumption& assumption,
                            const Outcome& outcome) {
  std::vector<at::Tensor> tensors;
  std::vector<Element> numbers(assumption.numbers.begin(),
                               assumption.numbers.end());
  for (const std::string& name : assumption.values) {
    for (const c10::IValue& value : Flatten({outcome.kept.at(name)})) {
      if (value.isTensor()) tensors.push_back(value.toTensor());
      if (value.isDouble()) numbers.push_back(value.toDouble());
      if (value.isInt()) numbers.push_back(value.toInt());
    }
  }
  if (assumption.name == "no_row_masked") {
    return absl::c_all_of(tensors, HasNoRowMasked);
  }
  if (assumption.name == "contiguous") {
    return absl::c_all_of(tensors, [](const at::Tensor& tensor) {
      return tensor.is_contiguous();
    });
  }
  for (const auto& [name, test] : kElementTests) {
    if (name != assumption.name) continue;
    const ElementTest holds = test;
    return absl::c_all_of(numbers, holds) &&
           absl::c_all_of(tensors, [&](const at::Tensor& tensor) {
             return absl::c_all_of(ElementsOf(tensor), holds);
           });
  }
  return absl::InvalidArgumentError(
      absl::StrCat("there is no assumption called ", assumption.name));
}

}  // namespace graft::checking
