// Moves layers between int4, int8 and float, to find a cheap model that meets
// an accuracy budget.

#ifndef GRAFT_QUANTIZER_SEARCH_SEARCH_H_
#define GRAFT_QUANTIZER_SEARCH_SEARCH_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/output_error.h"
#include "graft/quantizer/convert.h"
#include "graft/quantizer/recipe.h"

namespace graft {

struct SearchOptions {
  double min_sqnr_db = 30;
  // Where to start. What it keeps in float stays in float.
  Recipe recipe = {};
  // Told of each trial model.
  std::function<void(absl::string_view stage, size_t done, size_t total)>
      progress = {};
  // In place of `min_sqnr_db`.
  std::optional<Budget> budget = {};
  // Data that neither gave the ranges nor chooses the layers. The result is
  // measured on it, and widened further if it misses the budget there.
  std::optional<Dataset> check = {};
  // Grouped layers that the recipe has in int8 may go down to int4.
  bool may_narrow = false;
  // A linear layer with one range for its input may round it in blocks, before
  // it goes to float.
  bool may_group = false;
  // The chosen recipe is converted once more, with LEARNED rounding. That is
  // the result unless it misses the budget.
  bool learns = false;
  // Roughly what the trials of one step of the search may multiply. Beyond
  // that, layers are measured in groups, and fewer are given back.
  double multiplications = 3e12;
};

struct SearchResult {
  // A few lines on what was kept and what that costs or, if the budget was
  // missed, one on why.
  std::string ToString() const;

  // False if only the all-float model meets the budget. The rest then describes
  // the most accurate model that still has a quantized layer.
  bool met = false;
  double min_sqnr_db = 0;    // Or the limit of the options' budget.
  QuantizedModel quantized;  // With the recipe that gives it again.
  // On the data to check on, if `checks` is above 0, and else on the validation
  // data. It has the budget's metric.
  OutputError error = {};
  // What a budget in decibels is held to. That is the SQNR of `error`, unless
  // the model picks its outputs by their values, as a detector does. Then it is
  // `aligned`: measured with the float model's picks, on what they are made
  // from too.
  double sqnr_db = 0;
  bool aligned = false;
  double initial_sqnr_db = 0;
  // The layers that the search moved to float, in the model's order.
  std::vector<std::string> kept = {};
  // Their share of the multiplications of the layers that were quantized.
  double work_share = 0;
  int64_t added_weight_bytes = 0;
  int trials = 0;
  // The layers that had a cheaper type, and are in grouped int8.
  std::vector<std::string> widened = {};
  // How many recipes were measured on the data to check on. After more than
  // one, that data has had a part in the choice.
  int checks = 0;
  // With each layer at its cheapest, on the validation data.
  std::optional<MetricResult> initial = {};
};

// `converter` converts `prepared`, and was not calibrated on `validation`. The
// float model's outputs on `validation` are kept in memory. The same arguments
// give the same recipe.
//
//   ABSL_ASSIGN_OR_RETURN(Holdout data, HoldOut(dataset));
//   ABSL_ASSIGN_OR_RETURN(Model prepared, Prepare(model));
//   ABSL_ASSIGN_OR_RETURN(Statistics seen,
//                         Calibrate(prepared, data.calibration));
//   ABSL_ASSIGN_OR_RETURN(Converter converter,
//                         Converter::Create(prepared, std::move(seen)));
//   ABSL_ASSIGN_OR_RETURN(SearchResult result,
//                         SearchRecipe(prepared, converter, data.validation,
//                                      {.min_sqnr_db = 35}));
absl::StatusOr<SearchResult> SearchRecipe(const Model& prepared,
                                          Converter& converter,
                                          const Dataset& validation,
                                          const SearchOptions& options);

}  // namespace graft

#endif  // GRAFT_QUANTIZER_SEARCH_SEARCH_H_
