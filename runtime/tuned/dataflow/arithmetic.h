// What the elementwise and pooling kernels compute, apart from their operands.

#ifndef GRAFT_RUNTIME_TUNED_DATAFLOW_ARITHMETIC_H_
#define GRAFT_RUNTIME_TUNED_DATAFLOW_ARITHMETIC_H_

#include <array>
#include <cstdint>
#include <vector>

#include "graft/runtime/kernels/operands.h"

namespace graft::tuned {

// One link of an elementwise chain: it makes a new running value x from the old
// one and, if it is binary, from y.
struct Stage {
  enum class Kind : uint8_t {
    kAdd,
    kMultiply,
    kMaximum,
    kMinimum,
    kDivide,
    kActivation,
    kSquare,
    kCube,
    kSqrt,
    kReciprocal,
    kAbsolute,
    kExponential,
    kLogarithm,
    kSine,
    kCosine,
    kRoundToBfloat16,
    kRoundToFloat16,
  };
  static constexpr int kNoInput = -1;

  bool has_input() const { return input != kNoInput; }
  // True if x and the input may change places.
  bool commutes() const {
    return has_input() && scalar == 1 && kind <= Kind::kMinimum;
  }

  Kind kind = Kind::kAdd;
  // y is `scalar`, times this input if there is one.
  int input = kNoInput;
  float scalar = 1;
  kernels::Activation activation = {};
};

// The inputs that one output of a pooling reads, along one axis.
struct Window {
  int64_t first = 0;
  int64_t count = 1;
  int64_t divisor = 1;  // An average divides by the product over all axes.
};

struct PoolingWindows {
  bool maximum = false;
  // For depth, height and width: a window for each output, and the distance
  // between the inputs in it.
  std::array<std::vector<Window>, 3> windows = {{{{}}, {{}}, {{}}}};
  std::array<int64_t, 3> dilations = {1, 1, 1};
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_DATAFLOW_ARITHMETIC_H_
