#include "graft/quantizer/observed_choices.h"

#include <cstdint>

#include "absl/algorithm/container.h"
#include "graft/quantizer/channel_scales.h"
#include "graft/quantizer/observers.h"
#include "graft/quantizer/selection.h"
#include "graft/quantizer/treatment.h"

namespace graft::quantizer {
namespace {

using proto::Settings;

// A layer with this SQNR is left as it is.
constexpr double kGoodLayerDb = 34;
// What a scale for each channel must gain where it costs no time, and where the
// tensor is then stored in float as well.
constexpr double kLeastFreeGainDb = 3;
constexpr double kLeastCostlyGainDb = 6;
// With fewer numbers of each channel, the next input leaves its range.
constexpr uint64_t kLeastSamples = 256;

// The layer that makes the tensor scales it as it rounds, if nothing else reads
// it. And a tensor that no such layer makes is in float anyway.
bool ScalesAreFree(const Candidates& found, const Candidate& layer) {
  const Value& input = *found.sites[layer.inputs[0].site].value;
  return input.sole_user() != nullptr ||
         absl::c_none_of(found.layers, [&](const Candidate& other) {
           return other.group.last() == input.node();
         });
}

}  // namespace

Settings ChooseFromStatistics(const Candidates& found, const Candidate& layer,
                              const Settings& settings,
                              const TensorStatistics& channels) {
  Settings choice;
  const Settings::Activations& activations = settings.activations();
  if (!CanEvenChannels(layer, settings) || activations.has_per_channel() ||
      activations.has_observer() || settings.has_smoothing() ||
      layer.sharers.size() > 1) {
    return choice;
  }
  const double plain_db =
      EstimateSqnrDb(layer, settings, channels,
                     {.range = ObservedRange(channels, activations)});
  if (plain_db >= kGoodLayerDb) return choice;
  const double gain_db = EstimateSqnrDb(layer, settings, channels,
                                        EvenScales(layer, settings, channels)) -
                         plain_db;
  if (gain_db <
      (ScalesAreFree(found, layer) ? kLeastFreeGainDb : kLeastCostlyGainDb)) {
    return choice;
  }
  if (settings.precision() == Settings::STATIC_INT8 &&
      channels.count() < kLeastSamples * channels.channel_sum_size()) {
    if (!LeavesPrecisionOpen(settings) || layer.weighted->groups != 1) {
      return choice;
    }
    choice.set_precision(Settings::DYNAMIC_INT8);
  }
  choice.mutable_activations()->set_per_channel(true);
  return choice;
}

}  // namespace graft::quantizer
