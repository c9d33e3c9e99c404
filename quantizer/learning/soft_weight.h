#ifndef GRAFT_QUANTIZER_LEARNING_SOFT_WEIGHT_H_
#define GRAFT_QUANTIZER_LEARNING_SOFT_WEIGHT_H_

#include <ATen/core/Tensor.h>

#include "graft/weights/encoded_weight.h"

namespace graft::learning {

// A tensor that Adam moves along its gradient. May throw, as may all here.
class Parameter {
 public:
  explicit Parameter(const at::Tensor& start);

  // It requires a gradient.
  const at::Tensor& value() const { return value_; }
  // Moves each element by about `rate` at most, and clears the gradient.
  void Step(double rate);

 private:
  at::Tensor value_;
  at::Tensor mean_;
  at::Tensor square_;
  int steps_ = 0;
};

// A rounded weight whose scales can move, and each of whose integers can slide
// to its neighbour on the side of the exact weight: the relaxation of AdaRound
// (Nagel and others, 2020).
class SoftWeight {
 public:
  // `start` has integers, and is a rounding of `exact`.
  SoftWeight(const EncodedWeight& start, const at::Tensor& exact);

  // As float32, for autograd.
  at::Tensor ToFloat() const;
  // How far `start` is from `exact`, as a share of its amplitude.
  double relative_error() const { return relative_error_; }

  // `pull`, as a share of `rate`, draws each to the nearer of its two integers.
  void StepLevels(double rate, double pull);
  void StepScales(double rate);
  // Ends the sliding.
  void Harden();
  // With what has been learned. It must be hard.
  EncodedWeight Encoded() const;

 private:
  at::Tensor Scales() const;

  EncodedWeight start_;
  at::Tensor scales_;  // They broadcast to the levels.
  // The lower of each two integers, less the zero point. Once hard, the choice.
  at::Tensor lower_;
  Parameter shares_;  // Of the way to the upper one.
  Parameter gains_;   // What the scales have grown by, as a share.
  bool hard_ = false;
  double relative_error_;
};

}  // namespace graft::learning

#endif  // GRAFT_QUANTIZER_LEARNING_SOFT_WEIGHT_H_
