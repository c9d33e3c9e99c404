// The calls that scale and shift the channels of a layer's result, and the
// conditions under which they do no more than that.

#ifndef GRAFT_FREEZING_PASSES_CHANNEL_STEPS_H_
#define GRAFT_FREEZING_PASSES_CHANNEL_STEPS_H_

#include "absl/status/statusor.h"
#include "graft/freezing/passes/foldable_layer.h"

namespace graft {

struct ChannelStep {
  ChannelMap map;
  // The call is `map` only if the layer's input has a batch axis, and that is
  // not known.
  bool assumes_batch = false;
  // Without that axis, the call would add one.
  bool may_add_axis = false;
};

// How a pass takes part in FoldChains().
struct ChainFolding {
  // What `call` does to `value`, which has the shape of the result of `layer`.
  // A refusal says why it is no such step, and a skip that it is none of this
  // pass.
  absl::StatusOr<ChannelStep> (*step)(const Node& call, const Value& value,
                                      const FoldableLayer& layer,
                                      const Effects& effects);
};

}  // namespace graft

#endif  // GRAFT_FREEZING_PASSES_CHANNEL_STEPS_H_
