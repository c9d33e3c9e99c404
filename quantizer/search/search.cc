// The noises of different layers add up, nearly. So the search measures what
// each adds to the output, keeps those with the most noise for their cost until
// the budget is met, and then gives back any that turn out not to be needed.

#include "graft/quantizer/search/search.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/quantizer/convert.h"
#include "graft/quantizer/search/trials.h"

namespace graft {
namespace {

using search::Candidate;
using search::FloatSet;
using search::Score;
using search::Trials;

// A layer's noise is measured on as many calls as this much work allows.
constexpr double kProbeMultiplications = 4e9;
constexpr double kMinProbeCalls = 2;
constexpr double kMaxProbeCalls = 16;
// A layer with this many times the median noise reads a bad tensor.
constexpr double kBadNoise = 10;
// A set that was chosen for passing on some data does a little worse on other
// data, so the search tries for two standard errors more, within these bounds.
constexpr double kMinHeadroomDb = 1;
constexpr double kMaxHeadroomDb = 2;

class Search {
 public:
  Search(Trials& trials, const SearchOptions& options)
      : trials_(trials),
        layers_(trials.candidates()),
        options_(options),
        noise_(layers_.size()) {}

  // The set to keep in float. If none meets the budget, the one that comes
  // nearest.
  absl::StatusOr<FloatSet> Run() {
    FloatSet none(layers_.size());
    ABSL_ASSIGN_OR_RETURN(const bool already, Meets(none));
    if (already) return none;
    ABSL_RETURN_IF_ERROR(MeasureNoise());

    std::vector<size_t> order(layers_.size());
    std::iota(order.begin(), order.end(), 0);
    absl::c_stable_sort(order, [&](size_t a, size_t b) {
      return noise_[a] / Cost(a) > noise_[b] / Cost(b);
    });
    FloatSet most = Prefix(order, order.size());
    ABSL_ASSIGN_OR_RETURN(const bool possible, Meets(most));
    if (!possible) return most;

    ABSL_ASSIGN_OR_RETURN(FloatSet kept, ShortestPrefix(order));
    ABSL_RETURN_IF_ERROR(GiveBack(order, kept));
    ABSL_RETURN_IF_ERROR(AddHeadroom(order, kept));
    return kept;
  }

 private:
  void Report(absl::string_view stage, size_t done, size_t total) const {
    if (options_.progress) options_.progress(stage, done, total);
  }

  // Its share of the work, and as much again for being one more layer: each one
  // in float also costs conversions.
  double Cost(size_t layer) const {
    return (layers_[layer].multiplications /
            std::max(trials_.multiplications(), 1.0)) +
           (1.0 / static_cast<double>(layers_.size()));
  }

  absl::StatusOr<bool> Meets(const FloatSet& kept) {
    ABSL_ASSIGN_OR_RETURN(const Score score,
                          trials_.Measure(kept, trials_.calls()));
    return score.sqnr_db >= options_.min_sqnr_db;
  }

  // The output's noise, as a share of its power.
  absl::StatusOr<double> Noise(const FloatSet& kept) {
    const double calls = std::clamp(
        kProbeMultiplications / std::max(trials_.multiplications(), 1.0),
        kMinProbeCalls, kMaxProbeCalls);
    ABSL_ASSIGN_OR_RETURN(const Score score,
                          trials_.Measure(kept, static_cast<size_t>(calls)));
    return std::pow(10, -score.sqnr_db / 10);
  }

  // The layers on both sides of the tensors that `layer` reads.
  std::vector<size_t> InputGroup(size_t layer) const {
    std::vector<size_t> group = {layer};
    for (const size_t source : layers_[layer].sources) {
      group.push_back(source);
      group.insert(group.end(), layers_[source].readers.begin(),
                   layers_[source].readers.end());
    }
    return group;
  }

  // All but what must be quantized for every tensor that `layer` reads to be
  // rounded. A layer without weights is in int8 only between others that are.
  FloatSet AllButNeighbours(size_t layer) const {
    FloatSet kept(layers_.size(), true);
    std::vector<size_t> pending = InputGroup(layer);
    while (!pending.empty()) {
      const size_t next = pending.back();
      pending.pop_back();
      if (!kept[next]) continue;
      kept[next] = false;
      if (layers_[next].has_weight()) continue;
      for (const auto* side :
           {&layers_[next].sources, &layers_[next].readers}) {
        pending.insert(pending.end(), side->begin(), side->end());
      }
    }
    return kept;
  }

  // Each layer is quantized in a model that is otherwise float, so that no
  // layer's noise hides behind another's.
  absl::Status MeasureNoise() {
    for (size_t i = 0; i < layers_.size(); ++i) {
      Report("measuring each layer", i, layers_.size());
      if (layers_[i].has_weight()) {
        FloatSet others(layers_.size(), true);
        others[i] = false;
        ABSL_ASSIGN_OR_RETURN(noise_[i], Noise(others));
        if (!quietest_ || noise_[i] < quietest_->noise) {
          quietest_ = {.layer = i, .noise = noise_[i]};
        }
      }
      // Residuals, too, are rounded only between int8 layers.
      const bool has_residual =
          layers_[i].sources.size() > 1 && layers_[i].choice.fused.size() > 1 &&
          layers_[i].choice.precision == proto::Settings::STATIC_INT8;
      if (layers_[i].has_weight() && !has_residual) continue;
      FloatSet others = AllButNeighbours(i);
      ABSL_ASSIGN_OR_RETURN(const double with, Noise(others));
      others[i] = true;
      ABSL_ASSIGN_OR_RETURN(const double without, Noise(others));
      noise_[i] = std::max(noise_[i], with - without);
    }
    std::vector<double> sorted = noise_;
    absl::c_sort(sorted);
    median_noise_ = sorted[sorted.size() / 2];
    return absl::OkStatus();
  }

  // The first `count` of `order`, each with its group if it reads a bad tensor.
  // One layer always stays quantized.
  FloatSet Prefix(const std::vector<size_t>& order, size_t count) const {
    FloatSet kept(layers_.size());
    for (size_t i = 0; i < count; ++i) {
      kept[order[i]] = true;
      if (noise_[order[i]] < kBadNoise * median_noise_) continue;
      for (const size_t member : InputGroup(order[i])) kept[member] = true;
    }
    if (quietest_) kept[quietest_->layer] = false;
    return kept;
  }

  // Bisects. The empty prefix misses the budget, and the whole one meets it.
  absl::StatusOr<FloatSet> ShortestPrefix(const std::vector<size_t>& order) {
    size_t misses = 0;
    size_t meets = order.size();
    while (meets - misses > 1) {
      Report("choosing layers", order.size() - (meets - misses), order.size());
      const size_t middle = std::midpoint(misses, meets);
      ABSL_ASSIGN_OR_RETURN(const bool enough, Meets(Prefix(order, middle)));
      (enough ? meets : misses) = middle;
    }
    return Prefix(order, meets);
  }

  absl::Status GiveBack(std::vector<size_t> order, FloatSet& kept) {
    absl::c_reverse(order);
    std::erase_if(order, [&](size_t layer) { return !kept[layer]; });
    for (size_t i = 0; i < order.size(); ++i) {
      Report("giving layers back", i, order.size());
      kept[order[i]] = false;
      ABSL_ASSIGN_OR_RETURN(const bool spare, Meets(kept));
      kept[order[i]] = !spare;
    }
    return absl::OkStatus();
  }

  // Headroom is worth one more layer for each four that the budget needs.
  absl::Status AddHeadroom(const std::vector<size_t>& order, FloatSet& kept) {
    int64_t allowance = (absl::c_count(kept, true) + 3) / 4;
    for (const size_t layer : order) {
      if (kept[layer] || (quietest_ && layer == quietest_->layer)) continue;
      ABSL_ASSIGN_OR_RETURN(const Score before,
                            trials_.Measure(kept, trials_.calls()));
      const double headroom =
          std::clamp(2 * before.standard_error, kMinHeadroomDb, kMaxHeadroomDb);
      if (allowance-- == 0 ||
          before.sqnr_db >= options_.min_sqnr_db + headroom) {
        break;
      }
      kept[layer] = true;
      ABSL_ASSIGN_OR_RETURN(const Score after,
                            trials_.Measure(kept, trials_.calls()));
      kept[layer] = after.sqnr_db > before.sqnr_db;
    }
    return absl::OkStatus();
  }

  struct Quietest {
    size_t layer;
    double noise;
  };

  Trials& trials_;
  const std::vector<Candidate>& layers_;
  const SearchOptions& options_;
  std::vector<double> noise_;
  double median_noise_ = 0;
  std::optional<Quietest> quietest_;  // Of the layers with weights.
};

}  // namespace

std::string SearchResult::ToString() const {
  if (!met) {
    return absl::StrFormat(
        "only the all-float model meets %g dB: with just %s quantized, the "
        "output has %.1f dB; lower the budget",
        min_sqnr_db, absl::StrJoin(quantized.quantized(), ", "), sqnr_db);
  }
  if (kept.empty()) {
    return absl::StrFormat(
        "The budget of %g dB is met with no further layer in float: %.1f dB on "
        "held-out data.\n",
        min_sqnr_db, sqnr_db);
  }
  return absl::StrFormat(
      "To meet %g dB, kept in float: %s\n"
      "On held-out data that raises the output from %.1f dB to %.1f dB.\n"
      "It costs %.1f%% of the multiplications in float, and %.1f kB of "
      "weights.\n",
      min_sqnr_db, absl::StrJoin(kept, ", "), initial_sqnr_db, sqnr_db,
      100 * work_share, static_cast<double>(added_weight_bytes) / 1000);
}

absl::StatusOr<SearchResult> SearchRecipe(const Model& prepared,
                                          Converter& converter,
                                          const Dataset& validation,
                                          const SearchOptions& options) {
  if (!std::isfinite(options.min_sqnr_db)) {
    return absl::InvalidArgumentError("the budget must be a finite number");
  }
  if (validation.size() == 0) {
    return absl::InvalidArgumentError("there is no data to check a budget on");
  }
  Trials trials(prepared, converter, validation, options.recipe);
  ABSL_RETURN_IF_ERROR(trials.Start());
  ABSL_ASSIGN_OR_RETURN(const FloatSet kept, Search(trials, options).Run());
  ABSL_ASSIGN_OR_RETURN(const Score initial,
                        trials.Measure(FloatSet(kept.size()), trials.calls()));
  ABSL_ASSIGN_OR_RETURN(const Score final,
                        trials.Measure(kept, trials.calls()));
  ABSL_ASSIGN_OR_RETURN(QuantizedModel quantized, trials.Convert(kept));

  SearchResult result = {.met = final.sqnr_db >= options.min_sqnr_db,
                         .min_sqnr_db = options.min_sqnr_db,
                         .quantized = std::move(quantized),
                         .error = final.error,
                         .sqnr_db = final.sqnr_db,
                         .aligned = trials.aligns(),
                         .initial_sqnr_db = initial.sqnr_db,
                         .trials = static_cast<int>(trials.count())};
  const std::vector<std::string> still_quantized = result.quantized.quantized();
  for (const Candidate& layer : trials.candidates()) {
    if (absl::c_linear_search(still_quantized, layer.choice.name)) continue;
    result.kept.push_back(layer.choice.name);
    result.work_share +=
        layer.multiplications / std::max(trials.multiplications(), 1.0);
    const int64_t stored =
        layer.choice.precision == proto::Settings::FLOAT16 ? 2 : 1;
    result.added_weight_bytes +=
        layer.choice.weight_elements * (int64_t{sizeof(float)} - stored);
  }
  return result;
}

}  // namespace graft
