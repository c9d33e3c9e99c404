#include "graft/runtime/kernels/attention.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/multiply.h"
#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/attention.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/activation-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

constexpr float kHidden = -std::numeric_limits<float>::infinity();
constexpr int64_t kPanelWidth = 2 * kLanes;
// Queries whose scores are held at one time.
constexpr int64_t kBlockQueries = 8 * kTileRows;
// Terms that are added one by one.
constexpr int64_t kBlockDepth = 256;

// Turns a row of products into weights, and returns the inverse of their sum.
// The row has room for whole vectors, and those from `seen` on count as hidden.
float Softmax(float* scores, int64_t keys, int64_t seen, float scale,
              const float* mask, const bool* visible) {
  const Floats hidden = hn::Set(kF32, kHidden);
  Floats largest = hidden;
  ForEachVector(keys, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
    Floats score = hn::Mul(hn::Load(kF32, scores + i), hn::Set(kF32, scale));
    if (mask != nullptr)
      score = hn::Add(score, LoadFirst(kF32, mask + i, size));
    if (visible != nullptr) {
      const hn::Rebind<uint8_t, FloatTag> d;
      const auto* bytes = reinterpret_cast<const uint8_t*>(visible);
      const auto flags = hn::PromoteTo(kI32, LoadFirst(d, bytes + i, size));
      const auto unseen = hn::RebindMask(kF32, hn::Eq(flags, hn::Zero(kI32)));
      score = hn::Add(score, hn::IfThenElseZero(unseen, hidden));
    }
    if (i + kLanes > seen) {
      score = hn::IfThenElse(hn::FirstN(kF32, std::max<int64_t>(seen - i, 0)),
                             score, hidden);
    }
    hn::Store(score, kF32, scores + i);
    largest = hn::Max(largest, score);
  });
  const float peak = hn::ReduceMax(kF32, largest);
  const Floats shift = hn::Set(kF32, peak == kHidden ? 0 : peak);
  const double sum = SumOver(
      RoundUp(keys, kLanes), [&](int64_t i, int64_t) GRAFT_INLINE_LAMBDA {
        const Floats weight =
            ExpOfNegative(hn::Sub(hn::Load(kF32, scores + i), shift));
        hn::Store(weight, kF32, scores + i);
        return weight;
      });
  return sum == 0 ? 0 : static_cast<float>(1 / sum);
}

// Some queries of one head.
class HeadAttention {
 public:
  HeadAttention(const Attention& attention, int64_t batch, int64_t head)
      : a_(attention),
        batch_(batch),
        head_(head),
        key_columns_(RoundUp(a_.keys, kPanelWidth)),
        value_columns_(RoundUp(a_.value_depth, kPanelWidth)),
        keys_(Scratch(ScratchUse::kInput,
                      key_columns_ * a_.depth + value_columns_ * a_.keys)),
        values_(keys_ + key_columns_ * a_.depth) {
    PackKeysAndValues();
  }

  void Run(Range queries) const {
    const int64_t count = queries.size();
    const int64_t stride = key_columns_ + kWordsPerCacheLine;
    Word* scores = Scratch(ScratchUse::kSums, count * stride);
    std::array<const Word*, kBlockQueries> rows;
    for (int64_t i = 0; i < count; ++i) {
      rows[i] = a_.query.Row(batch_, head_, queries.begin + i);
    }
    // Keys that all of these queries hide are skipped.
    const int64_t keys = a_.causal ? std::min(a_.keys, queries.end) : a_.keys;
    MultiplyAll(rows.data(), count, a_.depth, keys_, a_.depth, keys, scores,
                stride);

    std::array<float, kBlockQueries> inverse_sums;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t query = queries.begin + i;
      rows[i] = scores + i * stride;
      inverse_sums[i] =
          Softmax(scores + i * stride, keys,
                  a_.causal ? std::min(keys, query + 1) : keys, a_.scale,
                  OptionalRow(a_.mask, query), OptionalRow(a_.visible, query));
    }

    Word* sums = Scratch(ScratchUse::kTile, count * value_columns_);
    MultiplyAll(rows.data(), count, keys, values_, a_.keys, a_.value_depth,
                sums, value_columns_);
    for (int64_t i = 0; i < count; ++i) {
      float* to = a_.output.Row(batch_, head_, queries.begin + i);
      const Floats factor = hn::Set(kF32, inverse_sums[i]);
      ForEachVector(
          a_.value_depth, [&](int64_t j, int64_t size) GRAFT_INLINE_LAMBDA {
            const Floats sum = hn::Load(kF32, sums + i * value_columns_ + j);
            StoreFirst(hn::Mul(sum, factor), kF32, to + j, size);
          });
    }
  }

 private:
  template <typename T>
  T* OptionalRow(const Heads<T>& heads, int64_t row) const {
    return heads.data == nullptr ? nullptr : heads.Row(batch_, head_, row);
  }

  void PackKeysAndValues() {
    const int64_t depth = a_.depth;
    std::fill(values_ - kPanelWidth * depth, values_, Word{0});
    for (int64_t key = 0; key < a_.keys; ++key) {
      const float* from = a_.key.Row(batch_, head_, key);
      Word* to = keys_ + (key - key % kPanelWidth) * depth + key % kPanelWidth;
#pragma GCC unroll 4
      for (int64_t i = 0; i < depth; ++i) to[i * kPanelWidth] = from[i];

      from = a_.value.Row(batch_, head_, key);
      to = values_ + key * kPanelWidth;
      ForEachVector(
          a_.value_depth, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
            hn::Store(LoadFirst(kF32, from + i, size), kF32,
                      to + (i - i % kPanelWidth) * a_.keys + i % kPanelWidth);
          });
    }
  }

  static void MultiplyAll(const Word* const* rows, int64_t count, int64_t depth,
                          const Word* panels, int64_t panel_depth,
                          int64_t columns, Word* sums, int64_t stride) {
    const int64_t width = TileWidth();
    for (int64_t start = 0; start < depth; start += kBlockDepth) {
      for (int64_t column = 0; column < columns; column += width) {
        Multiply({.rows = rows,
                  .row_count = count,
                  .runs = &start,
                  .run_length = std::min(kBlockDepth, depth - start),
                  .panel = panels + column * panel_depth + start * kPanelWidth,
                  .panel_stride = kPanelWidth * panel_depth,
                  .columns = std::min(width, columns - column),
                  .initial = start > 0 ? sums + column : nullptr,
                  .initial_stride = stride,
                  .sums = sums + column,
                  .sums_stride = stride});
      }
    }
  }

  const Attention& a_;
  const int64_t batch_;
  const int64_t head_;
  const int64_t key_columns_;
  const int64_t value_columns_;
  Word* const keys_;    // Transposed, in panels.
  Word* const values_;  // In panels.
};

void AttendHead(const Attention& attention, int64_t head, Range queries) {
  const HeadAttention one(attention, head / attention.heads,
                          head % attention.heads);
  for (int64_t i = queries.begin; i < queries.end; i += kBlockQueries) {
    one.Run({i, std::min(i + kBlockQueries, queries.end)});
  }
}

int64_t BlockQueries() { return kBlockQueries; }

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(AttendHead);
HWY_EXPORT(BlockQueries);

void Attend(const Attention& attention) {
  const int64_t heads = attention.batch * attention.heads;
  const Partition parts(attention.queries, CeilDiv(ThreadCount(), heads),
                        HWY_DYNAMIC_DISPATCH(BlockQueries)());
  ParallelFor(heads * parts.size(), [&](int64_t task) {
    HWY_DYNAMIC_DISPATCH(AttendHead)(attention, task / parts.size(),
                                     parts[task % parts.size()]);
  });
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
