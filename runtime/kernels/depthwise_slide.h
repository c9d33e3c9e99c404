// The common depthwise convolutions, straight from their input. The window
// slides along a row, and each column that enters it is read once, with the
// rows of a channel side by side in a word, for a dot product to add up.

#ifndef GRAFT_RUNTIME_KERNELS_DEPTHWISE_SLIDE_H_
#define GRAFT_RUNTIME_KERNELS_DEPTHWISE_SLIDE_H_

#include <cstdint>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/parallel.h"
#include "graft/runtime/kernels/staging.h"

namespace graft::kernels {

// Whether `filter` is one of the square windows that SlideWindow() is compiled
// for.
bool CanSlide(const Filter& filter);

// Some rows and channels of one image's output.
struct DepthwiseBand {
  const Filter& filter;
  // IsChannelsLast() for the form.
  const Images& input;
  Staged form;
  // [vector of channels][word of a column][column][lane].
  const Word* weights;
  const int32_t* weight_sums;  // Of each channel, for kByteQuads.
  const Finishing& finishing;
  int64_t image;
  Range rows;
  Range channels;  // From a multiple of the vector width on.
};

void SlideWindow(const DepthwiseBand& band);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_DEPTHWISE_SLIDE_H_
