// Runs one side of an instance, as it is or in float64.

#ifndef GRAFT_WORKFLOWS_CHECK_OUTCOME_H_
#define GRAFT_WORKFLOWS_CHECK_OUTCOME_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/model/model.h"
#include "graft/workflows/check/example.h"

namespace graft::checking {

// All that a caller can see of one call.
struct Outcome {
  Values results;                  // Flattened.
  std::vector<at::Tensor> inputs;  // As the call left them.
  // A copy of each value that RunOptions::keep names, when it was made.
  std::map<std::string, c10::IValue> kept = {};
};

struct RunOptions {
  // Makes every float a float64. Run the model that Widened() gives.
  bool widen = false;
  // Moves each float input and result at random, by this multiple of what
  // another way of rounding could do in the dtype that the graph states for it.
  double noise = 0;
  uint64_t noise_seed = 0;
  absl::Span<const std::string> keep = {};
};

// `inputs` names the model's value for each tensor of `example`. Every run
// draws the same random numbers.
absl::StatusOr<Outcome> RunOn(const Model& model,
                              absl::Span<const std::string> inputs,
                              const Example& example,
                              const RunOptions& options = {});

// `model` with each float dtype among its literals made float64.
Model Widened(const Model& model);

// The relative error that rounding in one call may cause; 0 for integers.
double RoundingOf(DType dtype);
// The same as an absolute error, which matters near zero.
double UnderflowOf(DType dtype);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_OUTCOME_H_
