// The calls that scale and shift the channels of a layer's result, and the
// conditions under which they do no more than that.

#ifndef GRAFT_FREEZING_CHANNEL_STEPS_H_
#define GRAFT_FREEZING_CHANNEL_STEPS_H_

#include "absl/status/statusor.h"
#include "graft/freezing/weighted_layer.h"
#include "graft/matcher/pattern.h"

namespace graft {

struct ChannelStep {
  ChannelMap map;
  // The call is `map` only if the layer's input has a batch axis, and that is
  // not known.
  bool assumes_batch = false;
};

// What `call` does to `value`, which has the shape of the result of `layer`. A
// refusal says why it is no such step, and a skip that it never could be.
absl::StatusOr<ChannelStep> BatchNormStep(const Node& call, const Value& value,
                                          const WeightedLayer& layer,
                                          const Effects& effects);
absl::StatusOr<ChannelStep> ArithmeticStep(const Node& call, const Value& value,
                                           const WeightedLayer& layer,
                                           const Effects& effects);

Family BatchNorms();
Family Shifts();
Family Scalings();
Family Negations();

}  // namespace graft

#endif  // GRAFT_FREEZING_CHANNEL_STEPS_H_
