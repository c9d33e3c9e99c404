#include "graft/quantizer/search/stage.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/quantizer/search/noise.h"

namespace graft::search {
namespace {

// A layer with this many times the median noise reads a bad tensor.
constexpr double kBadNoise = 10;
// A layer that returns to int4 saves little, and its trial takes as long as
// any.
constexpr size_t kMostReturnsToInt4 = 16;

// A choice that was made for passing on some data does a little worse on other
// data. So the search tries for two standard errors more, within bounds.
double Headroom(const Budget& budget, const Score& score) {
  using enum Metric::Kind;
  const Metric::Kind kind = budget.metric.kind;
  if (kind == kSqnr) return std::clamp(2 * score.standard_error, 1.0, 2.0);
  const double allowed =
      kind == kTop1 || kind == kCosine ? 1 - budget.limit : budget.limit;
  if (kind == kTop1 && score.error.metric && score.error.metric->rows > 0) {
    // The error of a share that is just at the budget. The sample's own is
    // smallest when it has been lucky.
    const auto rows = static_cast<double>(score.error.metric->rows);
    return std::min(2 * std::sqrt(allowed * budget.limit / rows), allowed);
  }
  return std::clamp(2 * score.standard_error, 0.1 * allowed, 0.4 * allowed);
}

}  // namespace

Stage::Stage(Trials& trials, Width from)
    : trials_(trials),
      layers_(trials.candidates()),
      from_(from),
      to_(from == Width::kNarrow ? Width::kInt8 : Width::kFloat) {
  for (size_t i = 0; i < layers_.size(); ++i) {
    elements_ += static_cast<double>(layers_[i].choice.weight_elements);
    if (layers_[i].narrowest <= from) order_.push_back(i);
  }
}

absl::StatusOr<Widths> Stage::Run(const Widths& base) {
  ABSL_ASSIGN_OR_RETURN(const bool already, Meets(base));
  if (already) return base;
  ABSL_RETURN_IF_ERROR(Rank());
  Widths widths = Prefix(base, order_.size());
  ABSL_ASSIGN_OR_RETURN(const bool possible, Meets(widths));
  if (!possible) return widths;
  ABSL_ASSIGN_OR_RETURN(widths, ShortestPrefix(base));
  ABSL_RETURN_IF_ERROR(GiveBack(base, widths));
  ABSL_RETURN_IF_ERROR(AddHeadroom(base, widths));
  return widths;
}

absl::StatusOr<bool> Stage::WidenFurther(Widths& widths) {
  if (!absl::c_linear_search(widths, from_)) return false;
  ABSL_RETURN_IF_ERROR(Rank());
  double left = 0;
  for (const size_t layer : order_) {
    if (widths[layer] == from_) left += noises_[layer];
  }
  double removed = 0;
  bool any = false;
  for (const size_t layer : order_) {
    if (removed > left / 3) break;
    if (!CanWiden(layer, widths)) continue;
    widths[layer] = to_;
    removed += noises_[layer];
    any = true;
  }
  return any;
}

absl::Status Stage::Rank() {
  if (!noises_.empty() || order_.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(noises_, MeasureNoises(trials_, order_, from_));
  std::vector<double> sorted;
  for (const size_t layer : order_) {
    sorted.push_back(noises_[layer]);
    if (to_ == Width::kFloat && layers_[layer].has_weight() &&
        (!spared_ || noises_[layer] < noises_[*spared_])) {
      spared_ = layer;
    }
  }
  absl::c_sort(sorted);
  median_noise_ = sorted[sorted.size() / 2];
  absl::c_stable_sort(order_, [&](size_t a, size_t b) {
    return noises_[a] / Cost(a) > noises_[b] / Cost(b);
  });
  return absl::OkStatus();
}

// Grouped weights are read about once for each use, so their cost is their
// size. Any other layer costs its share of the work or of the size, and as much
// again for being one more: each one in float also needs conversions.
double Stage::Cost(size_t layer) const {
  const double size =
      static_cast<double>(layers_[layer].choice.weight_elements) /
      std::max(elements_, 1.0);
  if (layers_[layer].is_grouped()) return size;
  const double work =
      layers_[layer].multiplications / std::max(trials_.multiplications(), 1.0);
  return std::max(work, size) + (1.0 / static_cast<double>(layers_.size()));
}

absl::StatusOr<bool> Stage::Meets(const Widths& widths) {
  ABSL_ASSIGN_OR_RETURN(const Score score, trials_.Measure(widths));
  return score.margin >= 0;
}

bool Stage::CanWiden(size_t layer, const Widths& widths) const {
  return widths[layer] == from_ && layer != spared_;
}

// Widens the first `count` of the order, each with its group if it reads a bad
// tensor. A grouped layer rounds its input for itself alone.
Widths Stage::Prefix(Widths widths, size_t count) const {
  for (const size_t layer : absl::MakeConstSpan(order_).first(count)) {
    const bool takes_group = to_ == Width::kFloat &&
                             layers_[layer].narrowest == Width::kInt8 &&
                             !layers_[layer].is_grouped() &&
                             noises_[layer] >= kBadNoise * median_noise_;
    for (const size_t member :
         takes_group ? InputGroup(layers_, layer) : std::vector{layer}) {
      if (CanWiden(member, widths)) widths[member] = to_;
    }
  }
  return widths;
}

// Bisects. The empty prefix misses the budget, and the whole one meets it.
absl::StatusOr<Widths> Stage::ShortestPrefix(const Widths& base) {
  size_t misses = 0;
  size_t meets = order_.size();
  while (meets - misses > 1) {
    trials_.Report("choosing layers", order_.size() - (meets - misses),
                   order_.size());
    const size_t middle = std::midpoint(misses, meets);
    ABSL_ASSIGN_OR_RETURN(const bool enough, Meets(Prefix(base, middle)));
    (enough ? meets : misses) = middle;
  }
  return Prefix(base, meets);
}

absl::Status Stage::GiveBack(const Widths& base, Widths& widths) {
  std::vector<size_t> widened(order_.rbegin(), order_.rend());
  std::erase_if(widened, [&](size_t i) { return widths[i] == base[i]; });
  widened.resize(std::min(
      {widened.size(), trials_.affordable_scores(),
       from_ == Width::kNarrow ? kMostReturnsToInt4 : widened.size()}));
  for (size_t i = 0; i < widened.size(); ++i) {
    trials_.Report("giving layers back", i, widened.size());
    widths[widened[i]] = from_;
    ABSL_ASSIGN_OR_RETURN(const bool spare, Meets(widths));
    if (!spare) widths[widened[i]] = to_;
  }
  return absl::OkStatus();
}

// Headroom is worth one more layer for each four that the budget needs.
absl::Status Stage::AddHeadroom(const Widths& base, Widths& widths) {
  const size_t needed =
      absl::c_count_if(order_, [&](size_t i) { return widths[i] != base[i]; });
  size_t allowance = std::min((needed + 3) / 4, trials_.affordable_scores());
  for (const size_t layer : order_) {
    if (!CanWiden(layer, widths)) continue;
    ABSL_ASSIGN_OR_RETURN(const Score before, trials_.Measure(widths));
    if (allowance-- == 0 ||
        before.margin >= Headroom(trials_.budget(), before)) {
      break;
    }
    widths[layer] = to_;
    ABSL_ASSIGN_OR_RETURN(const Score after, trials_.Measure(widths));
    if (after.margin < 0 || after.noise >= before.noise) widths[layer] = from_;
  }
  return absl::OkStatus();
}

}  // namespace graft::search
