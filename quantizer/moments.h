// Finds the moments of layers' inputs in the float model.

#ifndef GRAFT_QUANTIZER_MOMENTS_H_
#define GRAFT_QUANTIZER_MOMENTS_H_

#include <cstddef>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/weights/compensation.h"

namespace graft::quantizer {

// Calls `take` with the moments of each of `layers`, which index the candidates
// of `model` and have a matrix form. Layers that share a weight pool their
// inputs. A layer that never ran has no rows.
//
// Only a bounded number of layers is watched at once, so the model may run on
// the data several times. `progress` is told after each call. May throw.
absl::Status GatherMoments(
    const Model& model, const PatternTable& patterns,
    absl::Span<const size_t> layers, const Dataset& data,
    absl::FunctionRef<absl::Status(size_t layer, const InputMoments&)> take,
    absl::FunctionRef<void(size_t done, size_t total)> progress);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_MOMENTS_H_
