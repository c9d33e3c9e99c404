#include "graft/workflows/check/rounding.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "graft/workflows/check/example.h"
#include "graft/workflows/check/outcome.h"

namespace graft::checking {
namespace {

// Random errors can cancel, so a difference stands only after this many runs.
constexpr int kNoisyRuns = 24;
constexpr double kFaintNoise = 1.0 / 64;

bool Same(Element a, Element b) {
  return a == b || (std::isnan(a) && std::isnan(b));
}

Element Distance(Element a, Element b) {
  if (Same(a, b)) return 0;
  const Element distance = std::abs(a - b);
  return std::isnan(distance) ? std::numeric_limits<Element>::infinity()
                              : distance;
}

class Judge {
 public:
  explicit Judge(const Contest& contest)
      : contest_(contest),
        is_float_(IsFloatingPoint(contest.dtype)),
        noise_(contest.pattern.size()) {
    if (const NumberFormat* format = FormatOf(contest.dtype)) {
      highest_ = format->highest;
    }
  }

  std::optional<size_t> Run() {
    std::vector<size_t> suspects;
    for (size_t i = 0; i < noise_.size(); ++i) {
      const Element wanted = contest_.pattern[i];
      const Element found = contest_.replacement[i];
      if (wanted == 0 && found == 0 && contest_.signed_zeros &&
          !contest_.sums && std::signbit(wanted) != std::signbit(found)) {
        return i;
      }
      if (!Same(wanted, found) && !IsClose(wanted, found))
        suspects.push_back(i);
    }
    if (suspects.empty()) return std::nullopt;
    std::optional<Elements> exact = contest_.reference(0, 0);
    if (!exact) return suspects.front();
    exact_ = *std::move(exact);
    for (int run = 0;; ++run) {
      std::erase_if(suspects, [&](size_t i) { return IsExplained(i); });
      if (suspects.empty()) return std::nullopt;
      if (run == kNoisyRuns) return suspects.front();
      MeasureNoise(run);
    }
  }

 private:
  bool IsClose(Element wanted, Element found) const {
    return std::isfinite(wanted) &&
           Distance(wanted, found) <=
               RoundingOf(contest_.dtype) * std::abs(wanted) +
                   UnderflowOf(contest_.dtype);
  }

  // A result that a far fainter noise moves as much sits on a jump, as a tie in
  // a comparison does. Which way a tie goes is no matter of rounding, unless
  // the tied numbers are sums.
  void MeasureNoise(int seed) {
    const std::optional<Elements> moved = contest_.reference(1, seed);
    if (!moved) return;
    std::optional<Elements> faint;
    if (!contest_.sums || !is_float_) {
      faint = contest_.reference(kFaintNoise, seed);
    }
    for (size_t i = 0; i < noise_.size(); ++i) {
      const Element distance = Distance(exact_[i], (*moved)[i]);
      if (faint && Distance(exact_[i], (*faint)[i]) >= distance / 4) continue;
      if (contest_.sums || std::isfinite(distance)) {
        noise_[i] = std::max(noise_[i], distance);
      }
    }
  }

  bool IsExplained(size_t i) const {
    const Element wanted = contest_.pattern[i];
    const Element found = contest_.replacement[i];
    const Element exact = exact_[i];
    if (!std::isfinite(wanted) || !std::isfinite(found)) {
      return IsOverflowExplained(wanted, found, exact, noise_[i]);
    }
    if (!std::isfinite(exact)) return false;
    const Element error = Distance(exact, wanted) + noise_[i];
    return IsClose(exact, found) ||
           Distance(exact, found) <= (is_float_ ? 2 * error : error);
  }

  bool IsOverflowExplained(Element wanted, Element found, Element exact,
                           Element noise) const {
    if (contest_.sums) {
      // The order of a sum decides between inf, -inf and NaN, and whether terms
      // near the limit overflow. Float16 is summed in float32.
      if (!std::isfinite(wanted) && !std::isfinite(found)) return true;
      if (!std::isfinite(exact)) return Same(exact, found);
      if (Distance(exact, found) <= 2 * noise) return true;
      if (contest_.dtype != DType::kFloat16 &&
          noise > RoundingOf(contest_.dtype) * highest_ / 8) {
        return true;
      }
    }
    // Rounding decides whether a number at the very limit overflows.
    const auto clamped = [&](Element x) {
      return std::isinf(x) ? std::copysign(highest_, x) : x;
    };
    return std::isfinite(exact) && IsClose(clamped(wanted), clamped(found));
  }

  const Contest& contest_;
  bool is_float_;
  Element highest_ = std::numeric_limits<double>::max();
  Elements exact_;
  Elements noise_;
};

}  // namespace

std::optional<size_t> FindWrongElement(const Contest& contest) {
  return Judge(contest).Run();
}

}  // namespace graft::checking
