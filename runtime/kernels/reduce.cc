#include "graft/runtime/kernels/reduce.h"

#include <algorithm>
#include <cstdint>

#include "graft/runtime/kernels/parallel.h"

#ifndef GRAFT_RUNTIME_KERNELS_REDUCE_BLOCKS_
#define GRAFT_RUNTIME_KERNELS_REDUCE_BLOCKS_
namespace graft::kernels {
namespace {

constexpr int64_t kBlockColumns = 256;

}  // namespace
}  // namespace graft::kernels
#endif  // GRAFT_RUNTIME_KERNELS_REDUCE_BLOCKS_

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/reduce.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

// Terms that are added one by one.
constexpr int64_t kBlockRows = 128;

// Some columns of one [length, inner] matrix. A single column is a dense run.
class Columns {
 public:
  Columns(const Reduction& reduction, int64_t matrix, Range columns)
      : data_(reduction.input + matrix * reduction.length * reduction.inner +
              columns.begin),
        length_(reduction.length),
        stride_(reduction.inner),
        count_(columns.size()) {}

  // For each column, the sum of term(x - its center). `centers` may be null.
  template <typename Term>
  HWY_INLINE void Sum(const float* centers, const Term& term,
                      double* totals) const {
    if (stride_ == 1) {
      const Floats center = hn::Set(kF32, centers == nullptr ? 0 : *centers);
      *totals =
          SumOver(length_, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
            return hn::IfThenElseZero(
                hn::FirstN(kF32, size),
                term(hn::Sub(LoadFirst(kF32, data_ + i, size), center)));
          });
      return;
    }
    std::fill_n(totals, count_, 0);
    for (int64_t first = 0; first < length_; first += kBlockRows) {
      HWY_ALIGN float sums[kBlockColumns];
      std::fill_n(sums, RoundUp(count_, kLanes), 0);
      for (int64_t row = first; row < std::min(length_, first + kBlockRows);
           ++row) {
        ForEachVector(count_, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
          Floats x = LoadFirst(kF32, data_ + row * stride_ + i, size);
          if (centers != nullptr)
            x = hn::Sub(x, LoadFirst(kF32, centers + i, size));
          hn::Store(hn::Add(hn::Load(kF32, sums + i), term(x)), kF32, sums + i);
        });
      }
      for (int64_t i = 0; i < count_; ++i) totals[i] += sums[i];
    }
  }

  // For each column, the element that gives the most when multiplied by `sign`.
  void Extreme(float sign, float* results) const {
    const Floats factor = hn::Set(kF32, sign);
    const auto better = [&](Floats best, Floats x) GRAFT_INLINE_LAMBDA {
      return hn::IfThenElse(
          hn::Or(hn::Gt(hn::Mul(x, factor), hn::Mul(best, factor)),
                 hn::IsNaN(x)),
          x, best);
    };
    if (stride_ == 1) {
      Floats best = hn::Set(kF32, *data_);
      ForEachVector(length_, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
        best = hn::IfThenElse(hn::FirstN(kF32, size),
                              better(best, LoadFirst(kF32, data_ + i, size)),
                              best);
      });
      *results = hn::AllFalse(kF32, hn::IsNaN(best))
                     ? sign * hn::ReduceMax(kF32, hn::Mul(best, factor))
                     : hn::ReduceSum(kF32, best);
      return;
    }
    std::copy_n(data_, count_, results);
    for (int64_t row = 1; row < length_; ++row) {
      ForEachVector(count_, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
        StoreFirst(better(LoadFirst(kF32, results + i, size),
                          LoadFirst(kF32, data_ + row * stride_ + i, size)),
                   kF32, results + i, size);
      });
    }
  }

 private:
  const float* data_;
  int64_t length_;
  int64_t stride_;
  int64_t count_;
};

void ReduceColumns(const Reduction& reduction, int64_t matrix, Range range) {
  using enum Reduction::Kind;
  const Columns columns(reduction, matrix, range);
  const int64_t first = matrix * reduction.inner + range.begin;
  float* results = reduction.output + first;
  if (reduction.kind >= kMaximum) {
    return columns.Extreme(reduction.kind == kMaximum ? 1 : -1, results);
  }
  const auto itself = [](Floats x) GRAFT_INLINE_LAMBDA { return x; };
  const auto square = [](Floats x)
                          GRAFT_INLINE_LAMBDA { return hn::Mul(x, x); };
  double totals[kBlockColumns];
  if (reduction.kind == kSquares) {
    columns.Sum(nullptr, square, totals);
  } else {
    columns.Sum(nullptr, itself, totals);
  }
  if (reduction.kind == kSpread) {
    float means[kBlockColumns];
    for (int64_t i = 0; i < range.size(); ++i) {
      means[i] =
          static_cast<float>(totals[i] / static_cast<double>(reduction.length));
      if (reduction.means != nullptr) reduction.means[first + i] = means[i];
    }
    columns.Sum(means, square, totals);
  }
  for (int64_t i = 0; i < range.size(); ++i) {
    results[i] = static_cast<float>(totals[i] / reduction.divisor);
  }
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(ReduceColumns);

void Reduce(const Reduction& reduction) {
  constexpr int64_t kCacheLine = 16;
  const Partition blocks(reduction.inner,
                         std::max(CeilDiv(reduction.inner, kBlockColumns),
                                  CeilDiv(ThreadCount(), reduction.outer)),
                         kCacheLine);
  ParallelForRows(reduction.outer * blocks.size(),
                  reduction.length * blocks[0].size(), [&](Range tasks) {
                    for (int64_t i = tasks.begin; i < tasks.end; ++i) {
                      HWY_DYNAMIC_DISPATCH(ReduceColumns)(
                          reduction, i / blocks.size(),
                          blocks[i % blocks.size()]);
                    }
                  });
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
