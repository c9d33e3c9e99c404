// A convolution or a linear layer as a batch of matrix products, one for each
// of its groups. These take a layer of which HasMatrixForm() holds, unless they
// say otherwise. They may throw, as LibTorch does.

#ifndef GRAFT_QUANTIZER_LAYER_MATRIX_H_
#define GRAFT_QUANTIZER_LAYER_MATRIX_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "graft/quantizer/candidates.h"

namespace graft::quantizer {

// Of any layer with a weight.
int64_t InputChannels(const Candidate& layer);

// `weight`, which is shaped as the layer's, as [groups, outputs, columns]. The
// columns are the group's input channels, each with its taps.
at::Tensor AsMatrices(const Candidate& layer, const at::Tensor& weight);
// The reverse.
at::Tensor AsWeight(const Candidate& layer, const at::Tensor& matrices);

// A number for each input channel, as [groups, 1, columns].
at::Tensor ByColumn(const Candidate& layer, const at::Tensor& by_channel);

// The rows that the matrices are multiplied with to give the layer's result on
// `input`, as float32 [groups, rows, columns]. If there are more than
// `most_rows`, these are that many from all over the input, and `seed` picks
// which.
at::Tensor InputRows(const Candidate& layer, const at::Tensor& input,
                     int64_t most_rows, int64_t seed);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_LAYER_MATRIX_H_
