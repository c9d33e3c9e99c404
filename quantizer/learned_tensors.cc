#include "graft/quantizer/learned_tensors.h"

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/quantizer/treatment.h"

namespace graft::quantizer {

LayerTensors LearnedTensors::Enrol(const Candidate& layer,
                                   const proto::Settings& settings,
                                   LayerTensors start) {
  if (settings.weights().rounding() != proto::Settings::LEARNED ||
      !Compensates(layer, settings) || layer.sharers.size() > 1 ||
      layer.base().parent()->depth() > 0) {
    return start;
  }
  const std::string& result = layer.base().result()->name();
  const auto known = absl::c_find_if(
      pupils_,
      [&](const learning::Pupil& pupil) { return pupil.result == result; });
  if (known != pupils_.end()) {
    start.weights[0] = known->weight;
    if (known->bias_argument) start.corrected_bias = known->bias;
    return start;
  }
  learning::Pupil pupil = {
      .result = result,
      .group_result = layer.group.last()->result()->name(),
      .weight_argument = *layer.role.weight,
      .channel_axis = layer.channel_axis(),
      .exact = [layer, start] { return UnroundedWeight(layer, start); },
      .weight = start.weights[0]};
  const bool keeps_bias =
      settings.has_bias_correction() && !settings.bias_correction();
  if (CanCorrectBias(layer) && !keeps_bias &&
      (start.corrected_bias || layer.bias)) {
    pupil.bias_argument = layer.role.bias;
    pupil.bias = (start.corrected_bias ? *start.corrected_bias : *layer.bias)
                     .detach()
                     .to(at::kFloat);
  }
  pupils_.push_back(std::move(pupil));
  return start;
}

absl::Status LearnedTensors::Learn(
    const Model& original, const Model& draft, const Dataset& data,
    absl::FunctionRef<void(size_t, size_t)> progress) {
  // Conversion drops a layer that nothing reads.
  std::erase_if(pupils_, [&](const learning::Pupil& pupil) {
    return draft.graph().FindValue(pupil.group_result) == nullptr;
  });
  return learning::LearnRounding(original, draft, data, absl::MakeSpan(pupils_),
                                 progress);
}

}  // namespace graft::quantizer
