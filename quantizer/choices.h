// The choices that a model makes from the numbers that it computes: a
// threshold, a ranking, non-maximum suppression. The least rounding can change
// one, and with it the length or the order of an output.

#ifndef GRAFT_QUANTIZER_CHOICES_H_
#define GRAFT_QUANTIZER_CHOICES_H_

#include <optional>

#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/output_error.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::quantizer {

// True if `error`, of a model converted from `prepared`, may owe more to such
// choices than to its layers.
bool DependsOnChoices(const Model& prepared, const OutputError& error,
                      const PatternTable& patterns);

// The SQNR of `converted` when it is given the choices of `prepared`: that of
// the worst output, or of the worst tensor that a choice is made from. Nothing
// if the outputs differ in shape even so.
absl::StatusOr<std::optional<double>> AlignedSqnrDb(
    const Model& prepared, const Model& converted, const Dataset& data,
    const PatternTable& patterns);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_CHOICES_H_
