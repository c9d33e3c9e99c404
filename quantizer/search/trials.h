#ifndef GRAFT_QUANTIZER_SEARCH_TRIALS_H_
#define GRAFT_QUANTIZER_SEARCH_TRIALS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/output_error.h"
#include "graft/numeric_suite/random_state.h"
#include "graft/quantizer/convert.h"
#include "graft/quantizer/recipe.h"

namespace graft::search {

// A layer that the starting recipe quantizes.
struct Candidate {
  bool has_weight() const { return choice.weight_elements > 0; }

  LayerChoice choice;
  double multiplications = 0;  // In the first call.
  // Indices of the candidates whose results it reads, and of its own readers.
  std::vector<size_t> sources = {};
  std::vector<size_t> readers = {};
};

// For each candidate, whether it is kept in float.
using FloatSet = std::vector<bool>;

struct Score {
  OutputError error = {};
  // What the budget is held to: that of `error`, or the aligned one.
  double sqnr_db = kIdenticalSqnrDb;
  // Of the SQNR in dB, from its spread over the calls.
  double standard_error = 0;
};

// Converts and measures variants of a recipe, each at most once.
class Trials {
 public:
  // All four references must outlive the object.
  Trials(const Model& prepared, Converter& converter, const Dataset& validation,
         const Recipe& recipe)
      : prepared_(prepared),
        converter_(converter),
        validation_(validation),
        recipe_(recipe) {}

  // Finds the candidates and the float model's outputs. Call it first.
  absl::Status Start();

  const std::vector<Candidate>& candidates() const { return candidates_; }
  double multiplications() const { return multiplications_; }
  size_t calls() const { return validation_.size(); }
  // True once the outputs are known to depend on the model's choices.
  bool aligns() const { return aligns_; }
  size_t count() const { return scores_.size(); }

  absl::StatusOr<QuantizedModel> Convert(const FloatSet& kept);
  // On the first `calls` of the validation data.
  absl::StatusOr<Score> Measure(const FloatSet& kept, size_t calls);

 private:
  absl::StatusOr<Score> MeasureOutputs(const Model& variant,
                                       size_t calls) const;

  const Model& prepared_;
  Converter& converter_;
  const Dataset& validation_;
  const Recipe& recipe_;
  std::vector<Candidate> candidates_;
  double multiplications_ = 0;
  std::vector<Values> expected_;
  std::vector<RandomState> random_;  // Before each call.
  bool aligns_ = false;
  std::map<std::pair<FloatSet, size_t>, Score> scores_;
};

}  // namespace graft::search

#endif  // GRAFT_QUANTIZER_SEARCH_TRIALS_H_
