// Rounding a weight so that its layer's result changes least, rather than the
// weight itself. These may throw, as LibTorch does.

#ifndef GRAFT_WEIGHTS_COMPENSATION_H_
#define GRAFT_WEIGHTS_COMPENSATION_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "graft/ops/encoding.h"

namespace graft {

// Means over the rows that a batch of matrices is multiplied with.
struct InputMoments {
  // Those of the rows times `factors`, [batch, 1, columns].
  InputMoments Scaled(const at::Tensor& factors) const;

  int64_t rows = 0;
  at::Tensor means = {};    // [batch, columns]
  at::Tensor squares = {};  // [batch, columns]
  // [batch, columns, columns]. Without them, no error is made up for.
  at::Tensor products = {};
};

// The grids of a batch of matrices, [batch, outputs, columns].
struct RowGrids {
  IntegerGrid grid;
  int64_t group_size = 0;  // How many columns share a scale.
  at::Tensor scales;       // float32 [batch, outputs, groups]
  at::Tensor zero_points;  // float32 [batch, outputs]
};

// The GPTQ method (Frantar and others, 2022): the columns are rounded one after
// another, and each makes up for what it can of the errors before it.
class Compensation {
 public:
  explicit Compensation(const InputMoments& moments);

  // Scales up to those of `grids`: for each, the one with the least error where
  // the inputs are large, even if it clips.
  at::Tensor SearchScales(const at::Tensor& matrices,
                          const RowGrids& grids) const;

  // The integers, as float32 and shaped as `matrices`.
  at::Tensor Round(const at::Tensor& matrices, const RowGrids& grids) const;

 private:
  at::Tensor order_;  // [batch, columns], from the largest input down.
  // In that order: how much of the error of column j goes to column k > j.
  at::Tensor shares_;
  // Not in that order: what an error that is left in each column costs.
  at::Tensor costs_;
};

}  // namespace graft

#endif  // GRAFT_WEIGHTS_COMPENSATION_H_
