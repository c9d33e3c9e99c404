#include "graft/numeric_suite/metric.h"

#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace graft {
namespace {

constexpr double kAny = std::numeric_limits<double>::max();

struct Definition {
  absl::string_view name;
  bool higher_is_better;
  double least_budget;
  double greatest_budget;
  absl::string_view budget;  // What that is, in words.
};

// In the order of Metric::Kind.
constexpr auto kDefinitions = std::to_array<Definition>({
    {"sqnr", true, -kAny, kAny, "a finite number of decibels"},
    {"top1", true, 0, 1, "the least agreement, from 0 to 1, such as 0.99"},
    {"accuracy", false, 0, 1, "the drop allowed, from 0 to 1, such as 0.01"},
    {"cosine", true, -1, 1, "the least mean cosine, up to 1, such as 0.995"},
    {"kl", false, 0, kAny, "the greatest mean divergence, such as 0.05"},
    {"custom", false, 0, kAny, "the drop allowed, which is 0 or more"},
});

const Definition& DefinitionOf(Metric::Kind kind) {
  return kDefinitions[static_cast<size_t>(kind)];
}

}  // namespace

Metric Metric::Custom(Evaluate evaluate) {
  return {.kind = Kind::kCustom, .evaluate = std::move(evaluate)};
}

std::vector<std::string> Metric::Names() {
  std::vector<std::string> names;
  for (size_t i = 0; static_cast<Kind>(i) != Kind::kCustom; ++i) {
    names.emplace_back(kDefinitions[i].name);
  }
  return names;
}

std::optional<Metric> Metric::Named(absl::string_view name) {
  for (size_t i = 0; static_cast<Kind>(i) != Kind::kCustom; ++i) {
    if (kDefinitions[i].name == name) return Metric{static_cast<Kind>(i)};
  }
  return std::nullopt;
}

absl::string_view Metric::name() const { return DefinitionOf(kind).name; }

double Metric::Margin(double reached, double budget) const {
  return DefinitionOf(kind).higher_is_better ? reached - budget
                                             : budget - reached;
}

absl::Status Metric::CheckBudget(double budget) const {
  const Definition& definition = DefinitionOf(kind);
  if (budget >= definition.least_budget &&
      budget <= definition.greatest_budget) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the budget for ", definition.name, " is ", definition.budget));
}

std::string Metric::Describe(double figure) const {
  switch (kind) {
    case Kind::kSqnr:
      return absl::StrFormat("%.1f dB", figure);
    case Kind::kTop1:
      return absl::StrFormat("a top-1 agreement of %.4g%%", 100 * figure);
    case Kind::kAccuracy:
      return absl::StrFormat("an accuracy %s of %.3g points",
                             figure < 0 ? "gain" : "drop",
                             100 * std::abs(figure));
    case Kind::kCosine:
      return absl::StrFormat("a mean cosine of %.6g", figure);
    case Kind::kKl:
      return absl::StrFormat("a KL divergence of %.3g", figure);
    case Kind::kCustom:
      break;
  }
  return absl::StrFormat("a score %s of %.4g", figure < 0 ? "gain" : "drop",
                         std::abs(figure));
}

MetricResult SqnrResult(double sqnr_db) {
  return {.reached = sqnr_db, .noise = std::pow(10, -sqnr_db / 10)};
}

std::string Describe(const MetricResult& result) {
  std::string text = Metric{result.kind}.Describe(result.reached);
  if (!result.reference_score || !result.other_score) return text;
  if (result.kind == Metric::Kind::kAccuracy) {
    return absl::StrFormat("%s (from %.4g%% to %.4g%%)", text,
                           100 * *result.reference_score,
                           100 * *result.other_score);
  }
  return absl::StrFormat("%s (from %.4g to %.4g)", text,
                         *result.reference_score, *result.other_score);
}

}  // namespace graft
