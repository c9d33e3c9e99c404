// The tensors that a quantized layer is saved with.

#ifndef GRAFT_QUANTIZER_WEIGHTS_H_
#define GRAFT_QUANTIZER_WEIGHTS_H_

#include <ATen/core/Tensor.h>

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/quantizer/candidates.h"
#include "graft/quantizer/channel_scales.h"
#include "graft/quantizer/recipe.h"
#include "graft/quantizer/statistics.h"
#include "graft/weights/compensation.h"
#include "graft/weights/encoded_weight.h"

namespace graft::quantizer {

struct LayerTensors {
  // Parallel to Candidate::weights. A recurrent layer's biases stay in float32.
  std::vector<EncodedWeight> weights;
  std::optional<at::Tensor> corrected_bias = {};
  // What the input is multiplied by, and the weight was divided by.
  std::optional<ChannelScales> scales = {};
};

// What is known of a layer's input. Either may be null.
struct InputKnowledge {
  const TensorStatistics* channels = nullptr;  // With one entry for each.
  const InputMoments* moments = nullptr;
};

// The float32 weight that tensors.weights[0] is a rounding of.
at::Tensor UnroundedWeight(const Candidate& layer, const LayerTensors& tensors);

// How many times smaller than is typical the weights of `layer` are for some
// input channel. Such a channel is likely as many times larger than the rest.
double InputChannelSpread(const Candidate& layer);

// Rounds the weights of one model, each once for the same settings, so that
// layers with tied weights share the result. May throw, as LibTorch does.
class WeightStore {
 public:
  // Null unless Round() has been called for these.
  const LayerTensors* Find(const Candidate& layer,
                           const proto::Settings& settings) const;
  // `layer` is one of `found`.
  absl::Status Round(const Candidates& found, const Candidate& layer,
                     const proto::Settings& settings, InputKnowledge input);

 private:
  absl::StatusOr<EncodedWeight> RoundOnce(const Candidate& layer,
                                          const at::Tensor& original,
                                          const Encoding& encoding,
                                          const InputMoments* moments);

  // By layer name and settings.
  std::map<std::pair<std::string, std::string>, LayerTensors> layers_;
  // By the float weight and how it is rounded. Each entry keeps that weight
  // alive, so that no other can take its address.
  std::map<std::pair<const void*, std::string>,
           std::pair<at::Tensor, EncodedWeight>>
      weights_;
};

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_WEIGHTS_H_
