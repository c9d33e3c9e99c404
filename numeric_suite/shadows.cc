#include "graft/numeric_suite/shadows.h"

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/layer.h"
#include "graft/numeric_suite/pairing/model_pair.h"
#include "graft/numeric_suite/pairing/paired_run.h"

namespace graft {
namespace {

using pairing::LayerPair;
using pairing::ModelPair;

// "conv2d" for "aten.conv2d", "torch.nn.Conv2d" and "ConvBnReLU2d" alike.
std::string TypeKey(absl::string_view type) {
  type.remove_prefix(type.rfind('.') + 1);
  std::string key(type);
  if (absl::StartsWith(key, "Conv") || absl::StartsWith(key, "Linear")) {
    key = absl::StrReplaceAll(key, {{"Bn", ""}, {"Add", ""}, {"ReLU", ""}});
  }
  key = absl::StrReplaceAll(absl::AsciiStrToLower(key), {{"_", ""}});
  if (absl::StartsWith(key, "batchnorm")) return "batchnorm";
  return key == "addmm" ? "linear" : key;
}

}  // namespace

absl::StatusOr<WeightComparison> CompareWeights(const Model& reference,
                                                const Model& other) {
  ABSL_ASSIGN_OR_RETURN(const auto pair,
                        ModelPair::Create(reference, other, std::nullopt));
  WeightComparison comparison = {.unmatched = pair->unmatched};
  for (const LayerPair& layer : pair->layers) {
    comparison.weights.insert(comparison.weights.end(), layer.weights.begin(),
                              layer.weights.end());
  }
  return comparison;
}

absl::Status RecordingLogger::Log(const Layer& layer,
                                  const at::Tensor& reference,
                                  const at::Tensor& other) {
  return CatchExceptions([&] {
    Outputs& outputs = outputs_[absl::StrCat(layer.name, ".stats")];
    outputs.reference.push_back(reference.clone());
    outputs.other.push_back(other.clone());
    return absl::OkStatus();
  });
}

struct ShadowModel::State {
  std::unique_ptr<const ModelPair> pair;
  pairing::PairedRun run;
  std::vector<Layer> layers;
  std::vector<UnmatchedLayer> unmatched;
};

absl::StatusOr<ShadowModel> ShadowModel::Create(
    const Model& reference, const Model& other,
    absl::Span<const std::string> types) {
  ABSL_ASSIGN_OR_RETURN(auto pair,
                        ModelPair::Create(reference, other, std::nullopt));
  std::vector<size_t> selected;
  std::vector<Layer> layers;
  std::vector<UnmatchedLayer> unmatched = pair->unmatched;
  for (size_t i = 0; i < pair->layers.size(); ++i) {
    const Layer& layer = pair->layers[i].layer;
    const std::string& op = layer.operators.front();
    if (!types.empty() && absl::c_none_of(types, [&](const std::string& type) {
          return TypeKey(type) == TypeKey(op);
        })) {
      continue;
    }
    if (pair->layers[i].shadow) {
      selected.push_back(i);
      layers.push_back(layer);
    } else {
      unmatched.push_back(
          {.name = layer.name, .op = op, .reason = "it cannot be shadowed"});
    }
  }
  if (selected.empty()) {
    return absl::NotFoundError(absl::StrCat(
        "there is no layer to shadow", types.empty() ? "" : " of the type ",
        absl::StrJoin(types, " or ")));
  }
  ABSL_ASSIGN_OR_RETURN(pairing::PairedRun run,
                        pairing::PairedRun::Create(*pair, selected));
  return ShadowModel(std::make_unique<State>(std::move(pair), std::move(run),
                                             std::move(layers),
                                             std::move(unmatched)));
}

ShadowModel::ShadowModel(std::unique_ptr<State> state)
    : state_(std::move(state)) {}
ShadowModel::ShadowModel(ShadowModel&& other) noexcept = default;
ShadowModel& ShadowModel::operator=(ShadowModel&& other) noexcept = default;
ShadowModel::~ShadowModel() = default;

const std::vector<Layer>& ShadowModel::layers() const { return state_->layers; }

const std::vector<UnmatchedLayer>& ShadowModel::unmatched() const {
  return state_->unmatched;
}

absl::StatusOr<Values> ShadowModel::Run(Values inputs, ShadowLogger& logger) {
  const auto log = [&](const pairing::LayerRun& run) {
    const Layer& layer = state_->pair->layers[run.layer].layer;
    if (!run.shadow.defined() || !run.other.defined()) {
      return InContext(absl::StrCat("the shadow of ", layer.name),
                       run.shadow_status);
    }
    return logger.Log(layer, run.shadow, run.other);
  };
  ABSL_ASSIGN_OR_RETURN(pairing::PairedRun::Outputs outputs,
                        state_->run.Run(std::move(inputs), log));
  return std::move(outputs.other);
}

}  // namespace graft
