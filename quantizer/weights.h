// The tensors that a quantized layer is saved with.

#ifndef GRAFT_QUANTIZER_WEIGHTS_H_
#define GRAFT_QUANTIZER_WEIGHTS_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/quantizer/candidates.h"
#include "graft/quantizer/observers.h"
#include "graft/quantizer/recipe.h"
#include "graft/quantizer/statistics.h"
#include "graft/weights/encoded_weight.h"

namespace graft::quantizer {

struct LayerTensors {
  // Parallel to Candidate::weights. A recurrent layer's biases stay in float32.
  std::vector<EncodedWeight> weights;
  std::optional<at::Tensor> corrected_bias = {};
  // With smoothing: what to multiply the input by, and its range after that.
  std::optional<at::Tensor> multiplier = {};
  ValueRange smoothed_range = {};
};

// True if `settings` move part of the spread of the input into the weight.
bool Smooths(const Candidate& layer, const proto::Settings& settings);

// Not where the bias is computed, or is scaled as addmm can scale it.
bool CanCorrectBias(const Candidate& layer);

// How many times smaller than is typical the weights of `layer` are for some
// input channel. Such a channel is likely as many times larger than the rest.
double InputChannelSpread(const Candidate& layer);

// Rounds the weights of one model, each once for the same settings, so that
// layers with tied weights share the result. May throw, as LibTorch does.
class WeightStore {
 public:
  // `channels` describes the channels of the layer's input, or is null.
  absl::StatusOr<LayerTensors> TensorsFor(const Candidate& layer,
                                          const proto::Settings& settings,
                                          const TensorStatistics* channels);

 private:
  absl::StatusOr<LayerTensors> Compute(const Candidate& layer,
                                       const proto::Settings& settings,
                                       const TensorStatistics* channels);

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
