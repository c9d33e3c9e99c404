// Tells a difference that rounding explains from one that it does not.

#ifndef GRAFT_WORKFLOWS_CHECK_ROUNDING_H_
#define GRAFT_WORKFLOWS_CHECK_ROUNDING_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "graft/ir/type.h"

namespace graft::checking {

// On x86-64 it holds every int64 and every double.
using Element = long double;  // NOLINT(google-runtime-float)
using Elements = std::vector<Element>;

// One tensor that the pattern and the replacement both give.
struct Contest {
  DType dtype;
  Elements pattern;
  Elements replacement;
  // The pattern's in float64, with RunOptions::noise and noise_seed. Empty if
  // that run fails.
  std::function<std::optional<Elements>(double noise, int seed)> reference;
  // Either side adds numbers up in an order that is left open.
  bool sums = false;
  bool signed_zeros = true;
};

// The first element that differs by more than rounding explains.
//
// The replacement may be twice as far from the float64 run as the pattern is,
// plus twice what that run moves by when each input and each call's result is
// moved by a rounding error. So it may lose the digits that the pattern's own
// formula puts at risk, and no others.
std::optional<size_t> FindWrongElement(const Contest& contest);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_ROUNDING_H_
