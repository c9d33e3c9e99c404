#include "graft/model/pt2/exported_input.h"

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "absl/numeric/int128.h"
#include "absl/strings/match.h"
#include "graft/model/io/file_limits.h"

namespace graft::pt2 {
namespace {

struct Strides {
  std::vector<int64_t> steps;
  int64_t extent;  // In elements.
};

// The strides that a tensor of `sizes` has when laid out as `exported` was.
Strides StridesFor(const ExportedInput& exported, c10::IntArrayRef sizes) {
  std::vector<size_t> inner_first(sizes.size());
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  // A dimension that was expanded, or is unknown, goes outside the others.
  std::ranges::stable_sort(inner_first, {}, [&](size_t i) {
    return exported.strides[i] > 0 ? exported.strides[i]
                                   : std::numeric_limits<int64_t>::max();
  });
  std::vector<int64_t> steps(sizes.size());
  absl::int128 extent = 1;
  absl::int128 exported_extent = 1;
  for (const size_t i : inner_first) {
    if (exported.sizes[i] > 1 && exported.strides[i] > 0) {
      extent +=
          std::max<absl::int128>(exported.strides[i] - exported_extent, 0);
      exported_extent = absl::int128(exported.strides[i]) * exported.sizes[i];
    }
    steps[i] = static_cast<int64_t>(extent);
    extent = std::min<absl::int128>(extent, kMaxTensorElements + 1) * sizes[i];
    TORCH_CHECK(extent <= kMaxTensorElements,
                "an input was exported with strides beyond the limit of ",
                kMaxTensorElements, " elements");
  }
  return {std::move(steps), static_cast<int64_t>(extent)};
}

bool HasStrides(const at::Tensor& tensor, const std::vector<int64_t>& strides) {
  for (int64_t i = 0; i < tensor.dim(); ++i) {
    if (tensor.size(i) > 1 && tensor.stride(i) != strides[i]) return false;
  }
  return true;
}

}  // namespace

at::Tensor ExportedInput::Arrange(const at::Tensor& given,
                                  const Graph& graph) const {
  if (!given.defined() || given.layout() != at::kStrided || given.is_nested() ||
      given.is_quantized() || given.numel() == 0 ||
      given.dim() != std::ssize(sizes) || sizes.size() != strides.size()) {
    return given;
  }
  const bool offset_matters =
      (offset > 0 || given.storage_offset() > 0) && SeesWholeStorages(graph);
  const Strides wanted = StridesFor(*this, given.sizes());
  if ((!offset_matters || given.storage_offset() == offset) &&
      (HasStrides(given, wanted.steps) ||
       (given.sizes().equals(sizes) && HasStrides(given, strides)))) {
    return given;
  }
  const int64_t start =
      offset_matters ? std::clamp<int64_t>(offset, 0, kMaxTensorElements) : 0;
  return at::zeros({start + wanted.extent}, given.options())
      .as_strided(given.sizes(), wanted.steps, start)
      .copy_(given.detach());
}

bool SeesWholeStorages(const Graph& graph) {
  return std::ranges::any_of(graph.AllNodes(), [](const Node* node) {
    return absl::StartsWith(node->op(), "aten.as_strided");
  });
}

}  // namespace graft::pt2
