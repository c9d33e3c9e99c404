#ifndef GRAFT_QUANTIZER_SEARCH_TRIALS_H_
#define GRAFT_QUANTIZER_SEARCH_TRIALS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/output_error.h"
#include "graft/numeric_suite/random_state.h"
#include "graft/quantizer/convert.h"
#include "graft/quantizer/search/search.h"

namespace graft::search {

// The types that a layer can move between, the cheapest first.
enum class Width : uint8_t {
  // int4; or int8 with one range for all of the input, in a layer that could
  // round it in blocks. Not every layer has such a type.
  kNarrow,
  kInt8,
  kFloat,
};

// A width for each candidate.
using Widths = std::vector<Width>;

// A layer that the starting recipe quantizes.
struct Candidate {
  bool has_weight() const { return choice.weight_elements > 0; }
  bool is_grouped() const {
    return choice.precision == proto::Settings::GROUPED;
  }
  int Bits(Width width) const;  // Of each element of its weight.

  LayerChoice choice;
  // The width at which it is as the starting recipe has it, if there is one.
  std::optional<Width> start = Width::kInt8;
  Width narrowest = Width::kInt8;
  double multiplications = 0;  // In the first call.
  // Indices of the candidates whose results it reads, and of its own readers.
  std::vector<size_t> sources = {};
  std::vector<size_t> readers = {};
};

struct Score {
  OutputError error = {};
  // That of `error`, or the aligned one.
  double sqnr_db = kIdenticalSqnrDb;
  // How far it is on the good side of the budget; negative for a miss.
  double margin = 0;
  double standard_error = 0;  // Of that.
  double noise = 0;           // As in MetricResult.
};

// Converts and measures variants of a recipe, each at most once.
class Trials {
 public:
  // All four references must outlive the object.
  Trials(const Model& prepared, Converter& converter, const Dataset& validation,
         const SearchOptions& options)
      : prepared_(prepared),
        converter_(converter),
        validation_(validation),
        options_(options),
        budget_(options.budget.value_or(Budget{.limit = options.min_sqnr_db})) {
  }

  // Finds the candidates and the float model's outputs. Call it first.
  absl::Status Start();

  const Budget& budget() const { return budget_; }
  const std::vector<Candidate>& candidates() const { return candidates_; }
  double multiplications() const { return multiplications_; }
  // True once the outputs are known to depend on the model's choices.
  bool aligns() const { return aligns_; }
  size_t count() const { return scores_.size() + noises_.size(); }
  // How many calls of Measure(), or of Noise(), are worth one stage's time.
  size_t affordable_scores() const;
  size_t affordable_noises() const;
  void Report(absl::string_view stage, size_t done, size_t total) const;

  absl::StatusOr<QuantizedModel> Convert(const Widths& widths);
  absl::StatusOr<Score> Measure(const Widths& widths);
  // Score::noise, on a few calls.
  absl::StatusOr<double> Noise(const Widths& widths);
  // The score of a converted model on other data.
  absl::StatusOr<Score> Check(const Model& variant, const Dataset& data);

 private:
  size_t probe_calls() const;
  size_t Affordable(size_t calls, size_t least) const;
  // On the first `calls` of the validation data. The callback of a custom
  // metric runs only if `scored`.
  absl::StatusOr<Score> Try(const Widths& widths, size_t calls, bool scored);
  absl::StatusOr<Score> MeasureOutputs(const Model& variant,
                                       size_t calls) const;
  // Fills in `score` from its `error`, which is that of `variant` on `data`.
  absl::Status Judge(const Model& variant, const Dataset& data, Score& score);

  const Model& prepared_;
  Converter& converter_;
  const Dataset& validation_;
  const SearchOptions& options_;
  const Budget budget_;
  std::vector<Candidate> candidates_;
  double multiplications_ = 0;
  std::vector<Values> expected_;
  std::vector<RandomState> random_;     // Before each call.
  std::optional<double> custom_score_;  // Of the float model.
  bool aligns_ = false;
  std::map<Widths, Score> scores_;
  std::map<Widths, double> noises_;
};

}  // namespace graft::search

#endif  // GRAFT_QUANTIZER_SEARCH_TRIALS_H_
