#include "graft/quantizer/observed_choices.h"

#include "absl/algorithm/container.h"
#include "graft/quantizer/channel_scales.h"
#include "graft/quantizer/gates.h"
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
// With fewer numbers of each channel, the next input leaves their ranges.
constexpr double kLeastSamples = 256;
// It may do so with fewer than these, if a gate scales the channels of each
// image, or if they have been evened out.
constexpr double kLeastVariedSamples = 4096;

// The layer that makes the tensor scales it as it rounds, if nothing else reads
// it. And a tensor that no such layer makes is in float anyway.
bool ScalesAreFree(const Candidates& found, const Candidate& layer) {
  const Value& input = *found.sites[layer.inputs[0].site].value;
  return input.sole_user() != nullptr ||
         absl::c_none_of(found.layers, [&](const Candidate& other) {
           return other.group.last() == input.node();
         });
}

bool NeedsEvening(const Candidates& found, const Candidate& layer,
                  const Settings& settings, const TensorStatistics& channels) {
  const Settings::Activations& activations = settings.activations();
  if (activations.has_per_channel() || activations.has_observer() ||
      settings.has_smoothing() || layer.sharers.size() > 1) {
    return false;
  }
  const double plain_db =
      EstimateSqnrDb(layer, settings, channels,
                     {.range = ObservedRange(channels, activations)});
  if (plain_db >= kGoodLayerDb) return false;
  const double even_db = EstimateSqnrDb(layer, settings, channels,
                                        EvenScales(layer, settings, channels));
  return even_db - plain_db >=
         (ScalesAreFree(found, layer) ? kLeastFreeGainDb : kLeastCostlyGainDb);
}

}  // namespace

Settings ChooseFromStatistics(const Candidates& found, const Candidate& layer,
                              const Settings& settings,
                              const TensorStatistics& channels) {
  Settings choice;
  if (!CanEvenChannels(layer, settings)) return choice;
  bool evens = NeedsEvening(found, layer, settings, channels);
  if (settings.precision() == Settings::STATIC_INT8) {
    const double samples = static_cast<double>(channels.count()) /
                           static_cast<double>(channels.channel_sum_size());
    const Value& input = *layer.weighted->input().value();
    const bool scarce = evens || IsGated(input)
                            ? samples < kLeastVariedSamples
                            : samples < kLeastSamples && FollowsAverage(input);
    if (scarce && LeavesPrecisionOpen(settings) &&
        layer.weighted->groups == 1) {
      choice.set_precision(Settings::DYNAMIC_INT8);
    } else if (samples < kLeastSamples) {
      evens = false;
    }
  }
  if (evens) choice.mutable_activations()->set_per_channel(true);
  return choice;
}

}  // namespace graft::quantizer
