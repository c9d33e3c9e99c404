// The tensors of the layers whose rounding is LEARNED.

#ifndef GRAFT_QUANTIZER_LEARNED_TENSORS_H_
#define GRAFT_QUANTIZER_LEARNED_TENSORS_H_

#include <cstddef>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/quantizer/candidates.h"
#include "graft/quantizer/learning/learn.h"
#include "graft/quantizer/recipe.h"
#include "graft/quantizer/weights.h"

namespace graft::quantizer {

// A model is converted twice: once to learn on, and once with the result.
class LearnedTensors {
 public:
  // What to store for `layer`: `start`, until it has learned something better.
  // A layer in a nested block, or with a shared weight, never does.
  LayerTensors Enrol(const Candidate& layer, const proto::Settings& settings,
                     LayerTensors start);
  bool empty() const { return pupils_.empty(); }

  // `draft` is `original`, with what Enrol() gave. May throw.
  absl::Status Learn(const Model& original, const Model& draft,
                     const Dataset& data,
                     absl::FunctionRef<void(size_t, size_t)> progress);

 private:
  std::vector<learning::Pupil> pupils_;
};

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_LEARNED_TENSORS_H_
