#ifndef GRAFT_QUANTIZER_PREPARE_H_
#define GRAFT_QUANTIZER_PREPARE_H_

#include <optional>

#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft {

struct PrepareOptions {
  // As in FoldOptions: lets more be folded in a TorchScript model.
  std::optional<Values> example_inputs = {};
  // Conversion must be given the same table.
  const PatternTable* patterns = &PatternTable::Default();
};

// A copy of `model`, optimized for inference, with an observer on each tensor
// of its main method that any recipe could quantize. It computes what `model`
// does in eval mode. Fails if `model` is quantized already.
absl::StatusOr<Model> Prepare(const Model& model,
                              const PrepareOptions& options = {});

}  // namespace graft

#endif  // GRAFT_QUANTIZER_PREPARE_H_
