// Small seeded models, for the tests of the Numeric Suite and of the search.

#ifndef GRAFT_NUMERIC_SUITE_TESTING_MODELS_H_
#define GRAFT_NUMERIC_SUITE_TESTING_MODELS_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"

namespace graft::test {

// A model from graph text. Each attribute is random, as its name and `seed`
// decide, and positive if its name ends in "var".
absl::StatusOr<Model> ModelFromText(absl::string_view text, uint32_t seed = 0);

// The tensor of the attribute called `name`, to be edited in place.
at::Tensor AttributeOf(const Model& model, absl::string_view name);

// Normal inputs, made on demand. `model` must outlive the result.
Dataset RandomInputs(const Model& model, size_t calls, uint32_t seed = 0);

// A perceptron or a convolutional network, some with residuals, of 8 to 13
// layers. One channel of a tensor between two of them is huge, and the second
// layer's weights make up for it.
struct PlantedOutlier {
  // The channel is some thousand times the others. If `mild`, it is some
  // hundred times, which need not ruin the model, and a perceptron's calls have
  // few rows.
  static absl::StatusOr<PlantedOutlier> Create(uint32_t seed,
                                               bool mild = false);

  Model model;
  int layers = 0;
  std::string producer = {};
  std::string reader = {};
};

}  // namespace graft::test

#endif  // GRAFT_NUMERIC_SUITE_TESTING_MODELS_H_
