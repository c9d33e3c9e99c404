#include "graft/matcher/strides.h"

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "graft/matcher/calls.h"

namespace graft {
namespace {

constexpr size_t kMostCalls = 128;

bool AlwaysGivesContiguous(const Node& node) {
  constexpr auto kOperators = std::to_array<absl::string_view>(
      {"aten.addmm", "aten.bmm", "aten.embedding", "aten.layer_norm",
       "aten.linear", "aten.mm"});
  return absl::c_linear_search(kOperators, node.op());
}

// The calls on which the strides of `tensor` depend, in program order.
std::optional<std::vector<const Node*>> DecidingCalls(const Value& tensor) {
  std::vector<const Node*> calls;
  absl::flat_hash_set<const Node*> seen;
  std::vector<const Value*> pending = {&tensor};
  while (!pending.empty()) {
    const Node& node = *pending.back()->node();
    pending.pop_back();
    if (node.kind() == NodeKind::kPlaceholder) {
      if (node.parent()->owner() != nullptr) return std::nullopt;
      continue;
    }
    if (node.kind() == NodeKind::kGetAttr || AlwaysGivesContiguous(node) ||
        !seen.insert(&node).second) {
      continue;
    }
    calls.push_back(&node);
    if (calls.size() > kMostCalls) return std::nullopt;
    for (const Value* operand : node.operands()) {
      if (operand->type().is_tensor()) pending.push_back(operand);
    }
  }
  absl::c_sort(calls, ComesBefore);
  return calls;
}

bool IsContiguous(const TrialRun::Observation& tensor) {
  int64_t step = 1;
  for (size_t axis = tensor.strides.size(); axis-- > 0;) {
    const int64_t size = (*tensor.type.shape)[axis].size;
    if (size > 1 && tensor.strides[axis] != step) return false;
    step *= size;
  }
  return true;
}

}  // namespace

std::optional<Layout> FindLayout(Value& tensor, const TrialRunner& runner) {
  const std::optional<std::vector<const Node*>> calls = DecidingCalls(tensor);
  if (!calls) return std::nullopt;
  std::optional<Layout> layout;
  for (const int variant : {0, 1}) {
    const std::unique_ptr<TrialRun> run = runner.StartTrialRun(variant);
    for (const Node* call : *calls) {
      if (!run->Run(*call).ok()) return std::nullopt;
    }
    if (!run->Bind(tensor, &tensor).ok()) return std::nullopt;
    const TrialRun::Observation seen = run->Observe(tensor);
    if (tensor.type().rank() != std::ssize(seen.strides)) return std::nullopt;
    if (!layout) {
      layout = {{seen.strides.begin(), seen.strides.end()}, IsContiguous(seen)};
    }
    if (layout->contiguous != IsContiguous(seen)) return std::nullopt;
    for (size_t axis = 0; axis < seen.strides.size(); ++axis) {
      if (layout->strides[axis] != seen.strides[axis]) {
        layout->strides[axis].reset();
      }
    }
  }
  return layout;
}

std::vector<int64_t> AxesInMemoryOrder(const TrialRun::Observation& tensor) {
  std::vector<int64_t> sorted;
  for (int64_t axis = 0; axis < std::ssize(tensor.strides); ++axis) {
    if (tensor.strides[axis] != 0) sorted.push_back(axis);
  }
  absl::c_stable_sort(sorted, [&](int64_t a, int64_t b) {
    return tensor.strides[a] > tensor.strides[b];
  });
  std::vector<int64_t> axes;
  auto next = sorted.begin();
  for (int64_t axis = 0; axis < std::ssize(tensor.strides); ++axis) {
    axes.push_back(tensor.strides[axis] != 0 ? *next++ : axis);
  }
  return axes;
}

}  // namespace graft
