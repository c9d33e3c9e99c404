#ifndef GRAFT_RUNTIME_TUNED_TESTS_TESTING_H_
#define GRAFT_RUNTIME_TUNED_TESTS_TESTING_H_

#include <ATen/core/Tensor.h>

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "graft/model/model.h"
#include "graft/runtime/tuned/engine.h"

namespace graft::tuned {

// Seeded noise; integers fill the range of an 8-bit type, or else 0 to 2.
at::Tensor Noise(at::IntArrayRef sizes, at::ScalarType dtype = at::kFloat);

// The model that graph text describes, with noise of the stated type in each
// attribute. The noise is positive in "variance", small and positive in
// "scales", within 7 bits in "narrow", and -128 or 127 in "extreme".
Model MakeModel(absl::string_view text);

// Noise of the stated type for each input.
Values MakeInputs(const Model& model);

struct Check {
  EngineOptions options = {};
  double tolerance = 1e-4;  // See CompareValues().
  Values inputs = {};       // MakeInputs(), if empty.
  // Optional, for a model without state: the engine has seen these before.
  Values earlier_inputs = {};
};

// Calls the engine and the interpreter twice each, and expects the same values,
// strides, aliasing and effects on inputs. Returns the engine's plan.
Plan ExpectAgreement(const Model& model, const Check& check = {});
Plan ExpectAgreement(absl::string_view text, const Check& check = {});

// PlanStep::kernel of each step, and of each but the reorders.
std::vector<std::string> Steps(const Plan& plan);
std::vector<std::string> Kernels(const Plan& plan);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TESTS_TESTING_H_
