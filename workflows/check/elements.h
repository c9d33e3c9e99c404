// The numbers that generated tensors hold.

#ifndef GRAFT_WORKFLOWS_CHECK_ELEMENTS_H_
#define GRAFT_WORKFLOWS_CHECK_ELEMENTS_H_

#include <cstdint>

#include "absl/types/span.h"
#include "graft/workflows/check/dice.h"
#include "graft/workflows/check/example.h"

namespace graft::checking {

enum class Flavor : uint8_t {
  kOrdinary,  // Within 4 of zero.
  kPositive,
  kIndices,  // 0 or 1, which fit most axes.
  kTies,     // Halves of small integers, so that many are equal.
  kSpread,   // Magnitudes from a thousandth to a thousand.
  kOffset,   // Close together, and far from zero.
  kNamed,    // The numbers that the rule names, and their neighbours.
  kUniform,  // All 0, all 1, or all one number that the rule names.
  kZeros,    // Of both signs.
  kLarge,
  kTiny,
  kExtreme,  // The largest that the dtype holds.
  kEdges,    // A mix of the limits of the dtype, zeros and ones.
  kInfinite,
  kNan,
  kMask,  // 0, and negative numbers that a softmax turns into 0.
};

// Fills all of `tensor`. `named` holds the numbers that the rule names, and may
// be empty.
void Fill(Flavor flavor, absl::Span<const double> named, Dice& dice,
          TensorSpec& tensor);

// Overwrites one element of `tensor`, some, one row, or all.
void Sprinkle(Flavor flavor, absl::Span<const double> named, Dice& dice,
              TensorSpec& tensor);

// `number` with that many significant decimal digits.
double RoundToDigits(double number, int digits);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_ELEMENTS_H_
