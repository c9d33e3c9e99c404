// What a layer's settings come to for that layer.

#ifndef GRAFT_QUANTIZER_TREATMENT_H_
#define GRAFT_QUANTIZER_TREATMENT_H_

#include "graft/ops/encoding.h"
#include "graft/quantizer/candidates.h"
#include "graft/quantizer/recipe.h"

namespace graft::quantizer {

// How the weights are stored. A grouped matrix has a row for each output.
Encoding WeightEncoding(const Candidate& layer,
                        const proto::Settings& settings);

// The bits that each element of them takes, apart from the scales.
int StoredBits(const Candidate& layer, const proto::Settings& settings);

bool IsDepthwise(const Candidate& layer);

// A linear layer, or a convolution that is not transposed, whose sizes are
// known: one that layer_matrix.h can show as a matrix.
bool HasMatrixForm(const Candidate& layer);

// There are three ways to multiply the input by a factor for each channel, and
// to divide the weight by it. The first is SmoothQuant's.
bool Smooths(const Candidate& layer, const proto::Settings& settings);
// The second evens out the ranges of the channels of an int8 input.
bool CanEvenChannels(const Candidate& layer, const proto::Settings& settings);
bool EvensChannels(const Candidate& layer, const proto::Settings& settings);
// The third is AWQ's, for grouped weights.
bool MayProtectChannels(const Candidate& layer,
                        const proto::Settings& settings);

// True if the weight is rounded with the moments of the layer's input.
bool Compensates(const Candidate& layer, const proto::Settings& settings);

// Not where the bias is computed, or is scaled as addmm can scale it.
bool CanCorrectBias(const Candidate& layer);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_TREATMENT_H_
