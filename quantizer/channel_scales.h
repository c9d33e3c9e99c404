// x W = (x m) (W / m) for any factors m along the summed axis. These functions
// choose m so that rounding both sides costs less. They may throw.

#ifndef GRAFT_QUANTIZER_CHANNEL_SCALES_H_
#define GRAFT_QUANTIZER_CHANNEL_SCALES_H_

#include <ATen/core/Tensor.h>

#include <optional>

#include "absl/types/span.h"
#include "graft/ops/encoding.h"
#include "graft/quantizer/candidates.h"
#include "graft/quantizer/recipe.h"
#include "graft/quantizer/statistics.h"

namespace graft::quantizer {

struct ChannelScales {
  at::Tensor factors;     // One for each input channel.
  ValueRange range = {};  // Of the input times those, if it is static.
};

// SmoothQuant: the share `alpha` of the input's spread moves into the weight.
ChannelScales SmoothingScales(const Candidate& layer, double alpha,
                              const TensorStatistics& channels);

// Those that give the channels of an int8 input like ranges, as far as the
// weight's own rounding allows.
ChannelScales EvenScales(const Candidate& layer,
                         const proto::Settings& settings,
                         const TensorStatistics& channels);

// The SQNR to expect of an int8 layer's result, in the mean over its outputs.
// `scales` may have no factors.
double EstimateSqnrDb(const Candidate& layer, const proto::Settings& settings,
                      const TensorStatistics& channels,
                      const ChannelScales& scales);

// AWQ (Lin and others, 2023): the weights of channels whose mean `squares` are
// large grow within their groups, and so are rounded more finely. The `readers`
// of one tensor share the factors. Nothing if they gain less than `least_gain`,
// as a share of the noise.
std::optional<ChannelScales> ProtectiveScales(
    absl::Span<const Candidate* const> readers, const Encoding& encoding,
    const at::Tensor& squares, double least_gain);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_CHANNEL_SCALES_H_
