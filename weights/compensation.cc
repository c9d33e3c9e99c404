// With H the inputs' products, an error E in the weight costs tr(E H E').
// Factor H = R R', with R upper triangular. Then column k of E R holds only the
// errors of the columns up to k, so it is least if column k rounds
//
//   w[k] + sum over j < k of E[j] R[j][k] / R[k][k]
//
// and what that rounding leaves costs R[k][k] squared.

#include "graft/weights/compensation.h"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/linalg_cholesky_ex.h>

#include <algorithm>
#include <cstdint>
#include <vector>

namespace graft {
namespace {

// The products are trusted less where there are few rows for each column, and
// in a column that the data hardly used. This much of its own square, for each
// column per row, and this much of a typical square are added to a column's.
constexpr double kOwnDamping = 0.3;
constexpr double kCommonDamping = 0.03;
constexpr double kLeastDamping = 1e-3;

// The search tries scales that are smaller by so many steps.
constexpr int kClippingSteps = 8;
constexpr float kClippingStep = 0.035F;

// Errors pass between blocks of so many columns in one matrix product.
constexpr int64_t kBlock = 64;

// Adding 1.5 * 2^23 drops the fraction. Unlike nearbyint(), it vectorizes.
float RoundWithin(float x, float low, float high) {
  constexpr float kShift = 0x1.8p23F;
  return (std::min(std::max(x, low), high) + kShift) - kShift;
}

// What to add to the diagonal of the products.
at::Tensor Damping(const InputMoments& moments) {
  const at::Tensor& squares = moments.squares;
  const int64_t columns = squares.size(1);
  // A few huge channels must not set what is typical.
  const at::Tensor most =
      std::get<0>(squares.kthvalue(columns - (columns / 10), 1, true));
  const at::Tensor typical = squares.minimum(most).mean(1, true).maximum(
      squares.mean(1, true).mul(1e-6).add(1e-30));
  const double scarcity =
      static_cast<double>(columns) / static_cast<double>(moments.rows);
  return squares.mul(kLeastDamping + (kOwnDamping * scarcity))
      .add(typical, kCommonDamping);
}

// The grids with the outputs last, so that loops over those vectorize.
struct Lanes {
  explicit Lanes(const RowGrids& grids)
      : scales(grids.scales.mT().contiguous()),
        inverses(scales.reciprocal().nan_to_num_(0, 0, 0)),
        lows(grids.zero_points.neg().add(grids.grid.min).contiguous()),
        highs(grids.zero_points.neg().add(grids.grid.max).contiguous()) {}

  at::Tensor scales;  // [batch, groups, outputs]
  at::Tensor inverses;
  at::Tensor lows;  // [batch, outputs], less the zero points.
  at::Tensor highs;
};

// The row of a contiguous tensor at `item`, and at `row` if it has three axes.
float* RowOf(const at::Tensor& tensor, int64_t item, int64_t row = 0) {
  const int64_t rows = tensor.dim() == 3 ? tensor.size(1) : 1;
  return tensor.data_ptr<float>() + (((item * rows) + row) * tensor.size(-1));
}

}  // namespace

InputMoments InputMoments::Scaled(const at::Tensor& factors) const {
  const at::Tensor flat = factors.squeeze(1);
  return {.rows = rows,
          .means = means.mul(flat),
          .squares = squares.mul(flat.square()),
          .products = products.defined()
                          ? products.mul(factors).mul_(factors.mT())
                          : at::Tensor()};
}

Compensation::Compensation(const InputMoments& moments) {
  const at::Tensor damping = Damping(moments);
  costs_ = moments.squares.add(damping).contiguous();
  order_ = costs_.argsort(/*stable=*/true, 1, /*descending=*/true);
  if (!moments.products.defined()) return;

  // R is Cholesky's factor of the reversed order, reversed. It is found for a
  // diagonal of ones, which float32 is enough for.
  const at::Tensor reversed = order_.flip(1);
  const at::Tensor sizes = costs_.gather(1, reversed).sqrt();
  const at::IntArrayRef square = moments.products.sizes();
  at::Tensor matrix =
      moments.products.gather(1, reversed.unsqueeze(2).expand(square))
          .gather(2, reversed.unsqueeze(1).expand(square))
          .div_(sizes.unsqueeze(1))
          .div_(sizes.unsqueeze(2));
  matrix.diagonal(0, 1, 2).fill_(1);
  const auto [factor, failures] = at::linalg_cholesky_ex(matrix);
  if (failures.any().item<bool>()) return;
  matrix = factor.mul_(sizes.unsqueeze(2)).flip({1, 2});
  const at::Tensor diagonal = matrix.diagonal(0, 1, 2).clone();
  shares_ = matrix.div_(diagonal.unsqueeze(1)).contiguous();
  costs_ = costs_.scatter(1, order_, diagonal.square());
}

at::Tensor Compensation::SearchScales(const at::Tensor& matrices,
                                      const RowGrids& grids) const {
  const Lanes lanes(grids);
  const at::Tensor columns = matrices.mT().contiguous();
  const at::Tensor best = at::empty_like(lanes.scales);
  const int64_t outputs = columns.size(2);
  std::vector<float> errors(outputs);
  std::vector<float> least(outputs);
  const auto search = [&](int64_t item, int64_t group) {
    const float* inverses = RowOf(lanes.inverses, item, group);
    const float* lows = RowOf(lanes.lows, item);
    const float* highs = RowOf(lanes.highs, item);
    float* factors = RowOf(best, item, group);
    const int64_t first = group * grids.group_size;
    const int64_t last = std::min(first + grids.group_size, columns.size(1));
    for (int step = 0; step <= kClippingSteps; ++step) {
      const float factor = 1 - (kClippingStep * static_cast<float>(step));
      const float gain = 1 / factor;
      std::ranges::fill(errors, 0);
      for (int64_t k = first; k < last; ++k) {
        const float* weights = RowOf(columns, item, k);
        const float cost = RowOf(costs_, item)[k] * factor * factor;
        for (int64_t i = 0; i < outputs; ++i) {
          const float exact = weights[i] * inverses[i] * gain;
          const float error = RoundWithin(exact, lows[i], highs[i]) - exact;
          errors[i] += cost * error * error;
        }
      }
      for (int64_t i = 0; i < outputs; ++i) {
        if (step > 0 && errors[i] >= least[i]) continue;
        least[i] = errors[i];
        factors[i] = factor;
      }
    }
  };
  for (int64_t item = 0; item < best.size(0); ++item) {
    for (int64_t group = 0; group < best.size(1); ++group) search(item, group);
  }
  return grids.scales.mul(best.mT());
}

at::Tensor Compensation::Round(const at::Tensor& matrices,
                               const RowGrids& grids) const {
  const Lanes lanes(grids);
  const at::Tensor order = order_.contiguous();
  const at::Tensor places = order.unsqueeze(2).expand(matrices.mT().sizes());
  // The weights, until each column is rounded.
  const at::Tensor errors = matrices.mT().gather(1, places).contiguous();
  const at::Tensor levels = at::empty_like(errors);
  const int64_t columns = errors.size(1);
  const int64_t outputs = errors.size(2);
  for (int64_t first = 0; first < columns; first += kBlock) {
    const int64_t size = std::min(kBlock, columns - first);
    const at::Tensor targets =
        errors.narrow(1, first, size).clone(at::MemoryFormat::Contiguous);
    if (shares_.defined() && first > 0) {
      targets.baddbmm_(shares_.narrow(1, 0, first).narrow(2, first, size).mT(),
                       errors.narrow(1, 0, first));
    }
    const auto round = [&](int64_t item, int64_t k) {
      float* target = RowOf(targets, item, k - first);
      for (int64_t j = first; j < k && shares_.defined(); ++j) {
        const float share = RowOf(shares_, item, j)[k];
        const float* error = RowOf(errors, item, j);
        for (int64_t i = 0; i < outputs; ++i) target[i] += share * error[i];
      }
      const int64_t column =
          order.const_data_ptr<int64_t>()[(item * columns) + k];
      const int64_t group = column / grids.group_size;
      const float* scales = RowOf(lanes.scales, item, group);
      const float* inverses = RowOf(lanes.inverses, item, group);
      const float* lows = RowOf(lanes.lows, item);
      const float* highs = RowOf(lanes.highs, item);
      float* level = RowOf(levels, item, column);
      float* error = RowOf(errors, item, k);
      for (int64_t i = 0; i < outputs; ++i) {
        level[i] = RoundWithin(target[i] * inverses[i], lows[i], highs[i]);
      }
      for (int64_t i = 0; i < outputs; ++i) error[i] -= level[i] * scales[i];
    };
    for (int64_t item = 0; item < errors.size(0); ++item) {
      for (int64_t k = first; k < first + size; ++k) round(item, k);
    }
  }
  return levels.mT().add(grids.zero_points.unsqueeze(2));
}

}  // namespace graft
