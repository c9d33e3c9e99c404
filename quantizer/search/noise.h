// What each layer adds to the error of the output.

#ifndef GRAFT_QUANTIZER_SEARCH_NOISE_H_
#define GRAFT_QUANTIZER_SEARCH_NOISE_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/quantizer/search/trials.h"

namespace graft::search {

// For each candidate, Score::noise with that layer at `width` and the others in
// float, so that no layer's noise hides behind another's. It is zero for those
// that are not among `measured`, and an estimate where the model is too large
// to try each.
absl::StatusOr<std::vector<double>> MeasureNoises(
    Trials& trials, absl::Span<const size_t> measured, Width width);

// The layers on both sides of the tensors that `layer` reads.
std::vector<size_t> InputGroup(absl::Span<const Candidate> layers,
                               size_t layer);

}  // namespace graft::search

#endif  // GRAFT_QUANTIZER_SEARCH_NOISE_H_
