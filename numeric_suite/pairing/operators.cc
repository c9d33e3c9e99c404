#include "graft/numeric_suite/pairing/operators.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "graft/ir/effects.h"
#include "graft/ir/node.h"
#include "graft/quant_patterns/markers.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::pairing {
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

constexpr auto kConversions = std::to_array<Name>(
    {"aten.dequantize", "aten.quantize_per_tensor", "aten.quantize_per_channel",
     "aten.quantize_per_tensor_dynamic", "aten.to", "aten._to_copy",
     "aten.clone", "aten.contiguous", "aten.alias", "aten.detach",
     "aten.to_mkldnn", "aten.to_dense", "quantized.dropout",
     "prim.unchecked_cast"});

}  // namespace

bool IsQuantizedKernel(const Node& node) {
  return absl::StartsWith(node.op(), "quantized.") ||
         absl::StartsWith(node.op(), "aten.quantized_");
}

std::vector<std::string> Stems(const Node& node) {
  Name name = node.op();
  name.remove_prefix(name.find('.') + 1);
  absl::ConsumeSuffix(&name, "_");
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

bool AreRelated(const Node& a, const Node& b) {
  return Stems(a).front() == Stems(b).front() ||
         PatternTable::Default().AreRelated(a, b);
}

bool IsRounding(const Node& node) {
  return IsQuantize(node) ||
         absl::StartsWith(node.op(), "aten.fake_quantize_per_") ||
         absl::StartsWith(node.op(), "aten._fake_quantize_learnable_") ||
         absl::StartsWith(node.op(), "quantized_decomposed.fake_quant_") ||
         node.op() == "aten.fused_moving_avg_obs_fake_quant";
}

bool IsConversion(const Node& node) {
  return node.results().size() == 1 && node.arg(0).value() != nullptr &&
         (IsRounding(node) || IsDequantize(node) ||
          absl::c_linear_search(kConversions, node.op()));
}

bool IsView(const Node& node) {
  const NodeEffects effects = EffectsOf(node);
  return node.blocks().empty() && !effects.aliases.empty() &&
         effects.writes.empty() && !effects.barrier && !effects.random;
}

bool MayHoldTensors(const Value& value) {
  const Type& type = value.type();
  return type.is_tensor() || (type.may_be_mutable() &&
                              (type.annotation.empty() ||
                               absl::StrContains(type.annotation, "Tensor")));
}

bool MayBeRealTensor(const Value& value) {
  const Type& type = value.type();
  if (!type.is_tensor()) return type.kind == Type::Kind::kUnknown;
  return !type.dtype || IsFloatingPoint(*type.dtype) ||
         *type.dtype == DType::kQUInt8 || *type.dtype == DType::kQInt8;
}

}  // namespace graft::pairing
