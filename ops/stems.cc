#include "graft/ops/stems.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "graft/ops/quantization.h"

namespace graft {
namespace {

using Name = absl::string_view;

// An operator whose name has the first as a part does the second's work.
constexpr auto kFamilies = std::to_array<std::pair<Name, Name>>({
    {"convolution", "conv"},
    {"conv1d", "conv"},
    {"conv2d", "conv"},
    {"conv3d", "conv"},
    {"conv_transpose", "conv"},
    {"batch_norm", "batch_norm"},
    {"embedding_bag", "embedding_bag"},
    {"embedding", "embedding"},
    {"relu6", "hardtanh"},
    {"addmm", "linear"},
});

// Suffixes that say how a quantized kernel works, and those that name what it
// has fused; a longer one comes before its own ending.
constexpr auto kVariants =
    std::to_array<Name>({"_fp16", "_dynamic", "_scalar"});
constexpr auto kEpilogues =
    std::to_array<Name>({"leaky_relu", "relu", "tanh", "add"});

}  // namespace

std::vector<std::string> Stems(const Node& node) {
  Name name = FunctionalName(node.op());
  name.remove_prefix(name.find('.') + 1);
  std::vector<std::string> stems;
  if (IsQuantizedKernel(node)) {
    absl::ConsumePrefix(&name, "quantized_");
    for (const Name variant : kVariants) absl::ConsumeSuffix(&name, variant);
    for (const Name epilogue : kEpilogues) {
      if (name == epilogue) break;
      if (absl::ConsumeSuffix(&name, absl::StrCat("_", epilogue))) {
        stems.emplace_back(epilogue);
      }
    }
    absl::ConsumeSuffix(&name, "_scalar");
  }
  const auto family = absl::c_find_if(kFamilies, [&](const auto& entry) {
    return absl::StrContains(name, entry.first);
  });
  stems.emplace_back(family == kFamilies.end() ? name : family->second);
  std::ranges::reverse(stems);
  return stems;
}

}  // namespace graft
