#include "graft/workflows/check/elements.h"

#include <cmath>
#include <cstddef>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"

namespace graft::checking {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Draws numbers of one flavor, which have a scale in common.
class Source {
 public:
  Source(Flavor flavor, DType dtype, absl::Span<const double> named, Dice& dice)
      : flavor_(flavor),
        dtype_(dtype),
        format_(FormatOf(dtype) != nullptr ? *FormatOf(dtype)
                                           : NumberFormats().front()),
        named_(named),
        dice_(dice),
        sign_(dice.Sign()),
        mixes_signs_(dice.Chance(0.6)),
        scale_(DrawScale()) {}

  double Next() { return Fit(dtype_, Draw()); }

 private:
  // Evenly in the exponent. Squaring favors the `from` end, where functions
  // such as exp overflow.
  double Magnitude(double from, double to, bool favor_from = false) {
    double share = dice_.Fraction();
    if (favor_from) share *= share;
    return RoundToDigits(
        std::exp(std::lerp(std::log(from), std::log(to), share)), 2);
  }

  double DrawScale() {
    switch (flavor_) {
      case Flavor::kLarge:
        return Magnitude(10, std::fmax(format_.highest / 4, 10),
                         dice_.Chance(0.5));
      case Flavor::kTiny:
        return format_.least == 0
                   ? 1
                   : Magnitude(1e-3, 2 * format_.least, dice_.Chance(0.5));
      case Flavor::kOffset:
        return Magnitude(10, format_.unit > 0 ? 0.05 / format_.unit + 10 : 100);
      case Flavor::kUniform:
        return named_.empty() || dice_.Chance(0.4) ? dice_.OneOf({0.0, 1.0})
                                                   : dice_.Pick(named_);
      case Flavor::kMask:
        return dice_.OneOf({kInfinity, kInfinity, format_.highest, 1e4});
      default:
        return 1;
    }
  }

  // Short decimals print well, and still fill a float's digits.
  double Thousandths(int64_t low, int64_t high) {
    return static_cast<double>(dice_.Between(low, high)) / 1000;
  }

  double Draw() {
    const double sign = mixes_signs_ ? dice_.Sign() : sign_;
    switch (flavor_) {
      case Flavor::kOrdinary:
        return Thousandths(-4000, 4000);
      case Flavor::kPositive:
        return Thousandths(500, 4000);
      case Flavor::kIndices:
        return sign > 0 ? 0 : 1;
      case Flavor::kTies:
        return static_cast<double>(dice_.Between(-6, 6)) / 2;
      case Flavor::kSpread:
        return sign * Magnitude(1e-3, 1e3);
      case Flavor::kOffset:
        return sign_ * scale_ + Thousandths(-1000, 1000);
      case Flavor::kNamed:
        return sign * (named_.empty() ? 1 : dice_.Pick(named_)) *
               dice_.OneOf({1.0, 1.0, 1.0, 0.5, 0.99, 1.01, 2.0});
      case Flavor::kUniform:
        return scale_;
      case Flavor::kZeros:
        return sign * 0.0;
      case Flavor::kLarge:
      case Flavor::kTiny:
        // An odd integer shows what a narrower dtype loses.
        return sign * scale_ * Thousandths(500, 2000) +
               (format_.unit > 0 ? 0 : 1);
      case Flavor::kExtreme:
        return (sign > 0 ? format_.highest : format_.lowest) *
               dice_.OneOf({1.0, 0.75});
      case Flavor::kEdges:
        return dice_.Sign() *
               dice_.OneOf({0.0, 1.0, 2.0, format_.least, format_.least_normal,
                            0.75 * format_.highest, format_.highest,
                            RoundToDigits(2 * std::sqrt(format_.highest), 2)});
      case Flavor::kInfinite:
        return sign * kInfinity;
      case Flavor::kNan:
        return std::numeric_limits<double>::quiet_NaN();
      case Flavor::kMask:
        if (dtype_ == DType::kBool) return sign > 0 ? 1 : 0;
        return sign > 0 ? 0 : -scale_;
    }
    return 0;
  }

  Flavor flavor_;
  DType dtype_;
  const NumberFormat& format_;
  absl::Span<const double> named_;
  Dice& dice_;
  double sign_;
  bool mixes_signs_;
  double scale_;
};

}  // namespace

void Fill(Flavor flavor, absl::Span<const double> named, Dice& dice,
          TensorSpec& tensor) {
  Source source(flavor, tensor.dtype, named, dice);
  tensor.elements.resize(CountElements(tensor.sizes));
  for (double& element : tensor.elements) element = source.Next();
}

void Sprinkle(Flavor flavor, absl::Span<const double> named, Dice& dice,
              TensorSpec& tensor) {
  const size_t count = tensor.elements.size();
  if (count == 0) return;
  const size_t row = tensor.sizes.empty() ? 1 : tensor.sizes.back();
  const size_t length = dice.OneOf<size_t>({1, row, count, count, count});
  const double share = length == count ? dice.OneOf({0.3, 1.0}) : 1;
  const size_t start = dice.Below(count / length) * length;
  Source source(flavor, tensor.dtype, named, dice);
  for (size_t i = start; i < start + length; ++i) {
    if (dice.Chance(share)) tensor.elements[i] = source.Next();
  }
}

double RoundToDigits(double number, int digits) {
  double rounded = 0;
  return absl::SimpleAtod(absl::StrFormat("%.*g", digits, number), &rounded) &&
                 std::isfinite(rounded)
             ? rounded
             : number;
}

}  // namespace graft::checking
