#include "graft/quantizer/search/search.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/quantizer/search/stage.h"
#include "graft/quantizer/search/trials.h"

namespace graft {
namespace {

using search::Candidate;
using search::Score;
using search::Stage;
using search::Trials;
using search::Width;
using search::Widths;

std::string Listed(absl::Span<const std::string> names) {
  constexpr size_t kNamed = 8;
  return absl::StrCat(
      absl::StrJoin(names.subspan(0, kNamed), ", "),
      names.size() > kNamed
          ? absl::StrCat(" and ", names.size() - kNamed, " more")
          : "");
}

// Float costs six times the bytes that int8 adds to int4, and removes far less
// noise. So it goes only to the layers that need it with all others in int8.
class Search {
 public:
  explicit Search(Trials& trials)
      : trials_(trials),
        to_int8_(trials, Width::kNarrow),
        to_float_(trials, Width::kInt8) {
    for (const Candidate& layer : trials.candidates()) {
      narrowest_.push_back(layer.narrowest);
    }
  }

  absl::StatusOr<SearchResult> Run(Converter& converter,
                                   const Dataset& validation,
                                   const SearchOptions& options) {
    const std::optional<Dataset>& check = options.check;
    ABSL_ASSIGN_OR_RETURN(const Score initial, trials_.Measure(narrowest_));
    ABSL_ASSIGN_OR_RETURN(Widths widths,
                          initial.margin >= 0 ? narrowest_ : Choose());
    ABSL_ASSIGN_OR_RETURN(Score score, trials_.Measure(widths));
    ABSL_ASSIGN_OR_RETURN(QuantizedModel quantized, trials_.Convert(widths));
    int checks = 0;
    for (bool again = check && score.margin >= 0; again;) {
      trials_.Report("checking", checks, checks + 1);
      ++checks;
      ABSL_ASSIGN_OR_RETURN(score, trials_.Check(quantized.model, *check));
      if (score.margin >= 0) break;
      ABSL_ASSIGN_OR_RETURN(again, WidenFurther(widths));
      ABSL_ASSIGN_OR_RETURN(quantized, trials_.Convert(widths));
    }
    if (options.learns && score.margin >= 0) {
      ABSL_RETURN_IF_ERROR(
          Learn(converter, check ? *check : validation, quantized, score));
    }
    ABSL_RETURN_IF_ERROR(CheckMeasured(trials_.budget().metric, score.error));
    SearchResult result = {.met = score.margin >= 0,
                           .min_sqnr_db = trials_.budget().limit,
                           .quantized = std::move(quantized),
                           .error = score.error,
                           .sqnr_db = score.sqnr_db,
                           .aligned = trials_.aligns(),
                           .initial_sqnr_db = initial.sqnr_db,
                           .trials = static_cast<int>(trials_.count()),
                           .checks = checks,
                           .initial = initial.error.metric};
    AddCosts(widths, result);
    return result;
  }

 private:
  absl::StatusOr<Widths> Choose() {
    ABSL_ASSIGN_OR_RETURN(
        Widths wide, to_float_.Run(Widths(narrowest_.size(), Width::kInt8)));
    ABSL_ASSIGN_OR_RETURN(const Score score, trials_.Measure(wide));
    if (score.margin < 0) return wide;
    Widths rest = wide;
    for (size_t i = 0; i < rest.size(); ++i) {
      if (rest[i] != Width::kFloat) rest[i] = narrowest_[i];
    }
    return to_int8_.Run(rest);
  }

  absl::StatusOr<bool> WidenFurther(Widths& widths) {
    ABSL_ASSIGN_OR_RETURN(const bool any, to_int8_.WidenFurther(widths));
    return any ? true : to_float_.WidenFurther(widths);
  }

  absl::Status Learn(Converter& converter, const Dataset& data,
                     QuantizedModel& quantized, Score& score) {
    Recipe recipe = quantized.recipe;
    recipe.mutable_defaults()->mutable_weights()->set_rounding(
        proto::Settings::LEARNED);
    ABSL_ASSIGN_OR_RETURN(QuantizedModel learned, converter.Convert(recipe));
    ABSL_ASSIGN_OR_RETURN(Score own, trials_.Check(learned.model, data));
    if (own.margin < 0) return absl::OkStatus();
    quantized = std::move(learned);
    score = std::move(own);
    return absl::OkStatus();
  }

  void AddCosts(const Widths& widths, SearchResult& result) const {
    const std::vector<std::string> quantized = result.quantized.quantized();
    for (size_t i = 0; i < widths.size(); ++i) {
      const Candidate& layer = trials_.candidates()[i];
      // A layer without weights follows its neighbours into float.
      const Width width = absl::c_linear_search(quantized, layer.choice.name)
                              ? widths[i]
                              : Width::kFloat;
      if (width == layer.narrowest) continue;
      result.added_weight_bytes +=
          layer.choice.weight_elements *
          (layer.Bits(width) - layer.Bits(layer.narrowest)) / 8;
      if (width == Width::kInt8) {
        result.widened.push_back(layer.choice.name);
        continue;
      }
      result.kept.push_back(layer.choice.name);
      result.work_share +=
          layer.multiplications / std::max(trials_.multiplications(), 1.0);
    }
  }

  Trials& trials_;
  Stage to_int8_;
  Stage to_float_;
  Widths narrowest_;
};

}  // namespace

std::string SearchResult::ToString() const {
  const MetricResult result = error.metric.value_or(SqnrResult(sqnr_db));
  const std::string budget = result.kind == Metric::Kind::kSqnr
                                 ? absl::StrFormat("%g dB", min_sqnr_db)
                                 : Metric{result.kind}.Describe(min_sqnr_db);
  if (!met) {
    return absl::StrFormat(
        "only the all-float model meets %s: with just %s quantized, the "
        "output has %s; loosen the budget",
        budget, Listed(quantized.quantized()), Describe(result));
  }
  std::string text;
  if (kept.empty() && widened.empty()) {
    text = absl::StrCat("No layer needs a wider type to meet ", budget, ".\n");
  } else {
    for (const auto& [how, names] : {std::pair("kept in float", &kept),
                                     std::pair("in grouped int8", &widened)}) {
      if (names->empty()) continue;
      absl::StrAppend(&text, "To meet ", budget, ", ", how, ": ",
                      Listed(*names), "\n");
    }
    absl::StrAppendFormat(
        &text,
        "That costs %.1f kB of weights, and %.1f%% of the multiplications in "
        "float.\n",
        static_cast<double>(added_weight_bytes) / 1000, 100 * work_share);
    if (initial) {
      absl::StrAppend(&text, "Without it, the search's data gave ",
                      Describe(*initial), ".\n");
    }
  }
  absl::StrAppend(&text, "Reached ", Describe(result));
  if (checks == 0) return text + " on the search's data.\n";
  if (checks == 1) return text + " on data that had no part in the choice.\n";
  return absl::StrCat(text, " on data that the search had not seen. ",
                      checks == 2
                          ? "A cheaper recipe"
                          : absl::StrCat(checks - 1, " cheaper recipes"),
                      " missed the budget there, so the figure leans to the "
                      "good side.\n");
}

absl::StatusOr<SearchResult> SearchRecipe(const Model& prepared,
                                          Converter& converter,
                                          const Dataset& validation,
                                          const SearchOptions& options) {
  Trials trials(prepared, converter, validation, options);
  const Budget& budget = trials.budget();
  ABSL_RETURN_IF_ERROR(budget.metric.CheckBudget(budget.limit));
  if (validation.size() == 0 || (options.check && options.check->size() == 0)) {
    return absl::InvalidArgumentError("there is no data to check a budget on");
  }
  ABSL_RETURN_IF_ERROR(trials.Start());
  return Search(trials).Run(converter, validation, options);
}

}  // namespace graft
