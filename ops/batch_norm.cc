#include "graft/ops/batch_norm.h"

#include <array>

#include "absl/algorithm/container.h"
#include "absl/strings/string_view.h"

namespace graft {
namespace {

constexpr auto kTargets = std::to_array<absl::string_view>(
    {"aten.batch_norm.default", "aten.native_batch_norm.default",
     "aten._native_batch_norm_legit.default",
     "aten._native_batch_norm_legit_no_training.default",
     "aten._batch_norm_no_update.default"});

}  // namespace

std::optional<BatchNorm> AsBatchNorm(const Node& node) {
  if (node.kind() != NodeKind::kCallFunction ||
      !absl::c_linear_search(kTargets, node.target())) {
    return std::nullopt;
  }
  const Argument& training = node.arg("training");
  return BatchNorm{.input = node.arg("input"),
                   .weight = node.arg("weight"),
                   .bias = node.arg("bias"),
                   .mean = node.arg("running_mean"),
                   .variance = node.arg("running_var"),
                   .training = training.is_none() ? Argument(false) : training,
                   .epsilon = node.arg("eps")};
}

std::vector<std::string> BatchNormOperators() {
  return {kTargets.begin(), kTargets.end()};
}

}  // namespace graft
