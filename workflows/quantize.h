#ifndef GRAFT_WORKFLOWS_QUANTIZE_H_
#define GRAFT_WORKFLOWS_QUANTIZE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/output_error.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/quantizer/convert.h"
#include "graft/quantizer/recipe.h"
#include "graft/quantizer/statistics.h"
#include "graft/workflows/progress.h"

namespace graft {

// Without a budget, a model whose output has less than this is ruined: a fifth
// of the output's amplitude is noise.
inline constexpr double kRuinedSqnrDb = 14;
// The same for a model with 4-bit weights, which is expected to be far noisier.
inline constexpr double kRuinedFourBitSqnrDb = 6;

// Something that an error may be about, with what to call it there: a path,
// say.
template <typename T>
struct Named {
  T value;
  std::string name = {};
};

struct QuantizeJob {
  Named<Recipe> recipe = {};
  // Typical inputs. They give the ranges, and improve the rounding.
  std::optional<Named<Dataset>> calibration = {};
  // What CalibrateModel() found on other shards of the data. All are merged.
  std::vector<Named<Statistics>> statistics = {};
  // The inputs that the result is measured on; see QuantizeReport::Data.
  std::optional<Dataset> validation = {};
  // Layers go to wider types until the output is this accurate on the data that
  // the search chooses them by.
  std::optional<double> min_sqnr_db = {};
  const PatternTable* patterns = &PatternTable::Default();
  Progress progress = {};
  // In place of `min_sqnr_db`: the result is the cheapest that is found to meet
  // this on data that the search has not seen. Its figure is in
  // QuantizeReport::error's `metric`.
  std::optional<Budget> budget = {};
};

struct QuantizeReport {
  enum class Verdict : uint8_t {
    kOk,
    kRuined,        // `sqnr_db` is below `least_sqnr_db`.
    kSuspect,       // Nothing could be measured, and `suspect` looks ruinous.
    kBudgetMissed,  // Only the all-float model meets it.
  };
  // What the result was measured on: the first of these that there was.
  enum class Data : uint8_t {
    kValidation,
    kHeldOut,  // Of the calibration data, for a budget.
    kCalibration,
    kSampleInputs,
    kNone,
  };
  // What a search for a budget did; see SearchResult.
  struct Search {
    double initial_sqnr_db = 0;
    std::vector<std::string> kept = {};
    double work_share = 0;
    int64_t added_weight_bytes = 0;
    int trials = 0;
    std::string summary = {};
    std::vector<std::string> widened = {};
    int checks = 0;
  };

  bool ok() const { return verdict == Verdict::kOk; }

  // Whatever the verdict, so that a bad model can still be looked into.
  QuantizedModel quantized;
  Verdict verdict = Verdict::kOk;
  uint64_t calibration_calls = 0;
  Data measured_on = Data::kNone;
  size_t validation_calls = 0;
  std::optional<OutputError> error = {};
  // What the verdict goes by. It is that of `error`, unless the model picks its
  // outputs by their values. Then it is `aligned`: measured with the float
  // model's picks.
  std::optional<double> sqnr_db = {};
  bool aligned = false;
  double least_sqnr_db = kRuinedSqnrDb;  // Without a budget.
  // The layers that went to a wider type unasked, lest they ruin the model.
  std::vector<std::string> widened = {};
  std::vector<std::string> not_measured =
      {};  // Quantized layers that no call reached.
  std::string suspect = {};
  std::optional<Search> search = {};
  std::map<std::string, int> switched = {};  // To eval mode: calls, by rule.
  std::vector<std::string> warnings = {};
};

// What `graft quantize` does between loading and saving: switch to eval mode,
// optimize, calibrate, convert or search for a recipe, and measure the result.
// Fails for a setting that would change nothing. `model` does not change.
//
//   ABSL_ASSIGN_OR_RETURN(Dataset data, Dataset::Open(model, "calibration"));
//   ABSL_ASSIGN_OR_RETURN(QuantizeReport report,
//                         QuantizeAndCheck(model, {.calibration = {{data}},
//                         .min_sqnr_db = 30}));
//   if (report.ok()) ABSL_RETURN_IF_ERROR(SaveModel(report.quantized.model,
//   "int8.pt2"));
absl::StatusOr<QuantizeReport> QuantizeAndCheck(const Model& model,
                                                const QuantizeJob& job);

struct CalibrateReport {
  Statistics statistics = {};
  std::map<std::string, int> switched = {};
  std::vector<std::string> warnings = {};
};

// What `graft calibrate` does: the first steps of that, on `job.calibration`.
absl::StatusOr<CalibrateReport> CalibrateModel(const Model& model,
                                               const QuantizeJob& job);

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_QUANTIZE_H_
