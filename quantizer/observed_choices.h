// What graft chooses for a layer from the statistics of its input.

#ifndef GRAFT_QUANTIZER_OBSERVED_CHOICES_H_
#define GRAFT_QUANTIZER_OBSERVED_CHOICES_H_

#include "graft/quantizer/candidates.h"
#include "graft/quantizer/recipe.h"
#include "graft/quantizer/statistics.h"

namespace graft::quantizer {

// The settings to add to `settings`, which are those of an int8 layer of
// `found`. `channels` describes the channels of its input. The answer does not
// depend on what becomes of the other layers. May throw.
proto::Settings ChooseFromStatistics(const Candidates& found,
                                     const Candidate& layer,
                                     const proto::Settings& settings,
                                     const TensorStatistics& channels);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_OBSERVED_CHOICES_H_
