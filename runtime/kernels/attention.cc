#include "graft/runtime/kernels/attention.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/matrix.h"
#include "graft/runtime/kernels/multiply.h"
#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/attention.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/activation-inl.h"
#include "hwy/highway.h"

#ifndef GRAFT_RUNTIME_KERNELS_ATTENTION_BLOCKS_
#define GRAFT_RUNTIME_KERNELS_ATTENTION_BLOCKS_
namespace graft::kernels {
namespace {

// Queries whose scores are held at one time.
constexpr int64_t kBlockQueries = 8 * kTileRows;

}  // namespace
}  // namespace graft::kernels
#endif  // GRAFT_RUNTIME_KERNELS_ATTENTION_BLOCKS_

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

constexpr float kHidden = -std::numeric_limits<float>::infinity();
// Beside a mask above this, one at or below it leaves its key no weight.
constexpr float kAsGoodAsHidden = -1e30F;
// Terms that are added one by one.
constexpr int64_t kBlockKeys = 256;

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

// From the first to the last of `count` elements that `shown` picks out of a
// vector of `d`; empty if there is none.
template <typename D, typename Shown>
HWY_INLINE Range Extent(D d, const hn::TFromD<D>* elements, int64_t count,
                        const Shown& shown) {
  Range extent;
  ForEachVector<hn::MaxLanes(D())>(
      count, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
        const auto picked = hn::And(shown(LoadFirst(d, elements + i, size)),
                                    hn::FirstN(d, size));
        if (hn::AllFalse(d, picked)) return;
        if (extent.end == 0)
          extent.begin = i + hn::FindKnownFirstTrue(d, picked);
        extent.end = i + hn::FindKnownLastTrue(d, picked) + 1;
      });
  return extent;
}

// Lane i of the result is the sum of the lanes of vectors[i].
HWY_INLINE Floats SumEach(Floats (&vectors)[kLanes]) {
  Unrolled<hwy::FloorLog2(kLanes)>([&](int round) GRAFT_INLINE_LAMBDA {
    Unrolled<kLanes / 2>([&](int i) GRAFT_INLINE_LAMBDA {
      if (i >= kLanes >> (round + 1)) return;
      vectors[i] =
          hn::Add(hn::ConcatEven(kF32, vectors[2 * i + 1], vectors[2 * i]),
                  hn::ConcatOdd(kF32, vectors[2 * i + 1], vectors[2 * i]));
    });
  });
  return vectors[0];
}

// One head of keys and values, with the heads of queries that share it.
class KeyHead {
 public:
  KeyHead(const Attention& attention, int64_t index)
      : a_(attention),
        batch_(index / (a_.heads / a_.group)),
        key_head_(index % (a_.heads / a_.group)) {}

  // Reads the keys and values where they lie.
  template <typename T>
  void AttendDirectly(const T* keys, const T* values) const {
    const int64_t count = a_.group * a_.queries;
    const Range seen = SeenBy({0, a_.group}, {0, a_.queries});
    keys += a_.key.Offset(batch_, key_head_, seen.begin);
    values += a_.value.Offset(batch_, key_head_, seen.begin);
    const int64_t stride = RoundUp(seen.size(), kLanes);
    Word* scores = Scratch(ScratchUse::kSums, count * stride);
    for (int64_t first = 0; first < seen.size(); first += kLanes) {
      for (int64_t i = 0; i < count; ++i) {
        hn::Store(Scores(RowOf(a_.query, i / a_.queries, i % a_.queries),
                         keys + first * a_.key.row_stride,
                         std::min(kLanes, seen.size() - first)),
                  kF32, scores + i * stride + first);
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      float* weights = scores + i * stride;
      const float factor = Weigh(weights, i / a_.queries, i % a_.queries, seen);
      Average(weights, factor, values, seen.size(),
              RowOf(a_.output, i / a_.queries, i % a_.queries));
    }
  }

  // Multiplies by packed keys and values, which `fresh` says are yet to pack.
  void AttendInPanels(int64_t member, Range queries, bool fresh) const {
    const int64_t key_words = Panels::WordsFor(a_.depth, a_.keys);
    const Panels keys{
        Scratch(ScratchUse::kInput,
                key_words + Panels::WordsFor(a_.keys, a_.value_depth)),
        a_.depth};
    const Panels values{keys.data + key_words, a_.keys};
    if (fresh) Pack(keys, values);

    const int64_t count = queries.size();
    const Range seen{0, SeenBy({member, member + 1}, queries).end};
    const int64_t stride = RoundUp(seen.end, kLanes) + kWordsPerCacheLine;
    Word* scores = Scratch(ScratchUse::kSums, count * stride);
    std::array<const float*, kBlockQueries> rows;
    for (int64_t i = 0; i < count; ++i) {
      rows[i] = RowOf(a_.query, member, queries.begin + i);
    }
    MultiplyOnThisThread(
        {rows.data(), count, a_.depth, keys, seen.end, scores, stride});

    std::array<float, kBlockQueries> factors;
    for (int64_t i = 0; i < count; ++i) {
      rows[i] = scores + i * stride;
      factors[i] = Weigh(scores + i * stride, member, queries.begin + i, seen);
    }
    const int64_t width = RoundUp(a_.value_depth, kLanes);
    Word* sums = Scratch(ScratchUse::kTile, count * width);
    MultiplyOnThisThread(
        {rows.data(), count, seen.end, values, a_.value_depth, sums, width});
    for (int64_t i = 0; i < count; ++i) {
      float* to = RowOf(a_.output, member, queries.begin + i);
      const Floats factor = hn::Set(kF32, factors[i]);
      ForEachVector(a_.value_depth,
                    [&](int64_t j, int64_t size) GRAFT_INLINE_LAMBDA {
                      const Floats sum = hn::Load(kF32, sums + i * width + j);
                      StoreFirst(hn::Mul(sum, factor), kF32, to + j, size);
                    });
    }
  }

  // The keys that count for these queries of these members of the group. Never
  // empty.
  Range SeenBy(Range members, Range queries) const {
    if (a_.causal) return {0, std::min(a_.keys, queries.end)};
    if (a_.mask.data == nullptr && a_.visible.data == nullptr) {
      return {0, a_.keys};
    }
    const bool adds = a_.mask.data != nullptr;
    if ((adds ? a_.mask.head_stride : a_.visible.head_stride) == 0) {
      members.end = members.begin + 1;
    }
    if ((adds ? a_.mask.row_stride : a_.visible.row_stride) == 0) {
      queries.end = queries.begin + 1;
    }
    Range all{a_.keys, 0};
    for (int64_t member = members.begin; member < members.end; ++member) {
      for (int64_t query = queries.begin;
           query < queries.end && all.size() < a_.keys; ++query) {
        const Range one = SeenBy(member, query);
        all = {std::min(all.begin, one.begin), std::max(all.end, one.end)};
      }
    }
    return all;
  }

 private:
  // Null if there are no such `heads`.
  template <typename T>
  T* RowOf(const Heads<T>& heads, int64_t member, int64_t query,
           int64_t column = 0) const {
    if (heads.data == nullptr) return nullptr;
    return heads.Row(batch_, key_head_ * a_.group + member, query) + column;
  }

  Range SeenBy(int64_t member, int64_t query) const {
    if (const float* mask = RowOf(a_.mask, member, query)) {
      const Range seen =
          Extent(kF32, mask, a_.keys, [](Floats x) GRAFT_INLINE_LAMBDA {
            return hn::Not(hn::Le(x, hn::Set(kF32, kAsGoodAsHidden)));
          });
      return seen.end > 0 ? seen : Range{0, a_.keys};
    }
    const Range seen = Extent(
        kBytes,
        reinterpret_cast<const uint8_t*>(RowOf(a_.visible, member, query)),
        a_.keys, [](auto flags) GRAFT_INLINE_LAMBDA {
          return hn::Ne(flags, hn::Zero(kBytes));
        });
    return seen.end > 0 ? seen : Range{0, 1};
  }

  // Softmax() of one query's products with the `keys`.
  float Weigh(float* scores, int64_t member, int64_t query, Range keys) const {
    return Softmax(scores, keys.size(),
                   a_.causal ? std::min(keys.size(), query + 1) : keys.size(),
                   a_.scale, RowOf(a_.mask, member, query, keys.begin),
                   RowOf(a_.visible, member, query, keys.begin));
  }

  // The products of `query` with `count` keys, at most a vector's.
  template <typename T>
  HWY_INLINE Floats Scores(const float* query, const T* keys,
                           int64_t count) const {
    Floats sums[kLanes];
    Unrolled<kLanes>([&](int i)
                         GRAFT_INLINE_LAMBDA { sums[i] = hn::Zero(kF32); });
    ForEachVector(a_.depth, [&](int64_t j, int64_t size) GRAFT_INLINE_LAMBDA {
      const Floats part = LoadFirst(kF32, query + j, size);
      const T* key = keys + j;
      Unrolled<kLanes>([&](int i) GRAFT_INLINE_LAMBDA {
        sums[i] = hn::MulAdd(part, LoadAsFloats(key, size), sums[i]);
        Skip(key, i + 1 < count ? a_.key.row_stride : 0);
      });
    });
    return SumEach(sums);
  }

  template <typename T>
  void Average(const float* weights, float factor, const T* values,
               int64_t count, float* to) const {
    constexpr int kVectors = 4;
    ForEachVector<kVectors * kLanes>(
        a_.value_depth, [&](int64_t column, int64_t width) GRAFT_INLINE_LAMBDA {
          const auto each = [&](const auto& visit) GRAFT_INLINE_LAMBDA {
            Unrolled<kVectors>([&](int i) GRAFT_INLINE_LAMBDA {
              if (i * kLanes < width)
                visit(i, std::min(kLanes, width - i * kLanes));
            });
          };
          Floats totals[kVectors] = {};
          for (int64_t first = 0; first < count; first += kBlockKeys) {
            Floats sums[kVectors] = {};
            for (int64_t key = first; key < std::min(count, first + kBlockKeys);
                 ++key) {
              const T* row = values + key * a_.value.row_stride + column;
              each([&](int i, int64_t size) GRAFT_INLINE_LAMBDA {
                sums[i] =
                    hn::MulAdd(hn::Set(kF32, weights[key]),
                               LoadAsFloats(row + i * kLanes, size), sums[i]);
              });
            }
            each([&](int i, int64_t) GRAFT_INLINE_LAMBDA {
              totals[i] = hn::Add(totals[i], sums[i]);
            });
          }
          each([&](int i, int64_t size) GRAFT_INLINE_LAMBDA {
            StoreFirst(hn::Mul(totals[i], hn::Set(kF32, factor)), kF32,
                       to + column + i * kLanes, size);
          });
        });
  }

  void Pack(const Panels& keys, const Panels& values) const {
    const int64_t seen = SeenBy({0, a_.group}, {0, a_.queries}).end;
    const auto start = [&](const Heads<const void>& heads) {
      return static_cast<const char*>(heads.data) +
             heads.Offset(batch_, key_head_, 0) * SizeOf(a_.cached);
    };
    PackPanels({start(a_.key), a_.depth, seen, 1, a_.key.row_stride, a_.cached},
               keys);
    PackPanels({start(a_.value), seen, a_.value_depth, a_.value.row_stride, 1,
                a_.cached},
               values);
  }

  const Attention& a_;
  const int64_t batch_;
  const int64_t key_head_;
};

void AttendFew(const Attention& attention, int64_t index) {
  WithFloats(attention.cached, attention.key.data,
             [&](const auto* keys) GRAFT_INLINE_LAMBDA {
               KeyHead(attention, index)
                   .AttendDirectly(
                       keys, static_cast<decltype(keys)>(attention.value.data));
             });
}

void AttendMany(const Attention& attention, int64_t index, int64_t member,
                Range queries, bool fresh) {
  KeyHead(attention, index).AttendInPanels(member, queries, fresh);
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(AttendFew);
HWY_EXPORT(AttendMany);

void Attend(const Attention& attention) {
  // So few queries do not repay the packing of the keys.
  constexpr int64_t kFewQueries = 4;
  const int64_t key_heads = attention.batch * attention.heads / attention.group;
  if (attention.queries == 1 ||
      attention.queries * attention.group <= kFewQueries) {
    return ParallelFor(key_heads, [&](int64_t index) {
      HWY_DYNAMIC_DISPATCH(AttendFew)(attention, index);
    });
  }
  const Partition blocks(attention.queries,
                         CeilDiv(attention.queries, kBlockQueries), kTileRows);
  ParallelForGroups(key_heads, attention.group * blocks.size(),
                    [&](int64_t index, int64_t task, bool fresh) {
                      HWY_DYNAMIC_DISPATCH(AttendMany)(
                          attention, index, task / blocks.size(),
                          blocks[task % blocks.size()], fresh);
                    });
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
