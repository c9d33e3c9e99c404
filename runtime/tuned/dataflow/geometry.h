// Where the elements of a tensor lie in memory.

#ifndef GRAFT_RUNTIME_TUNED_DATAFLOW_GEOMETRY_H_
#define GRAFT_RUNTIME_TUNED_DATAFLOW_GEOMETRY_H_

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace graft::tuned {

using Dims = absl::InlinedVector<int64_t, 6>;

// Axes, from the outermost in memory to the innermost.
using AxisOrder = Dims;

AxisOrder RowMajor(int64_t rank);
// Row-major, but for `axis`, which is innermost.
AxisOrder WithInnermost(int64_t rank, int64_t axis);

// Strides and the offset count elements. The stride of an axis of size 1 means
// nothing, and every query ignores it.
struct Geometry {
  // Without gaps, in `order`.
  static Geometry Dense(absl::Span<const int64_t> sizes,
                        const AxisOrder& order);

  int64_t rank() const { return static_cast<int64_t>(sizes.size()); }
  int64_t count() const;
  AxisOrder order() const;
  bool IsDense(const AxisOrder& order) const;
  bool IsDense() const { return IsDense(order()); }
  bool IsContiguous() const { return IsDense(RowMajor(rank())); }
  // True if it is broadcast along some axis.
  bool Repeats() const;
  // False if it is sure to show no element twice.
  bool MayOverlap() const;
  // True if every index has the same address in both.
  bool SameAs(const Geometry& other) const;

  // With axes added in front and strides of 0, to have the sizes `target`.
  Geometry BroadcastTo(absl::Span<const int64_t> target) const;
  // The same, but that its last axis is then the one before `end`.
  Geometry BroadcastTo(absl::Span<const int64_t> target, int64_t end) const;
  Geometry Transposed(int64_t first, int64_t second) const;
  // With a new axis at `axis`, along which it is broadcast.
  Geometry WithAxis(int64_t axis, int64_t size = 1) const;
  // With `axis` cut into an outer one, and an inner one of `inner` indices.
  Geometry Split(int64_t axis, int64_t inner) const;
  // At the first index of `axis`, which it then lacks.
  Geometry WithoutAxis(int64_t axis) const;
  Geometry Narrowed(int64_t axis, int64_t start, int64_t length) const;
  // If `axis` is dense and the others, in row-major order, are evenly spaced:
  // the distance from one such row to the next.
  std::optional<int64_t> RowStride(int64_t axis) const;

  Dims sizes = {};
  Dims strides = {};
  int64_t offset = 0;
};

// `view` looks into a tensor that is laid out as `from`, which is dense and has
// no offset. Returns the same view of that tensor laid out as `to`, if strides
// can express it.
std::optional<Geometry> Restride(const Geometry& view, const Geometry& from,
                                 const Geometry& to);

// Rewrites geometries of equal sizes with as few axes as they allow, and at
// least `min_rank`, in the memory order of the first.
void Coalesce(absl::Span<Geometry> geometries, int64_t min_rank);

// The offset of the element of `geometry` whose first `axes` indices have the
// row-major number `index`, and whose others are 0.
int64_t OffsetOf(const Geometry& geometry, int64_t axes, int64_t index);

// The sizes to which both broadcast, if there are any.
std::optional<Dims> BroadcastSizes(absl::Span<const int64_t> first,
                                   absl::Span<const int64_t> second);

// Walks through the rows of geometries with equal sizes, in row-major order. A
// row is their last axis. The offsets leave out the geometries' own.
class RowCursor {
 public:
  // `geometries` must outlive it.
  RowCursor(absl::Span<const Geometry> geometries, int64_t row);

  int64_t offset(size_t geometry) const { return offsets_[geometry]; }

  void Next() {
    const Dims& sizes = geometries_.front().sizes;
    for (int64_t axis = std::ssize(index_) - 1; axis >= 0; --axis) {
      const bool carries = ++index_[axis] == sizes[axis];
      const int64_t steps = carries ? 1 - sizes[axis] : 1;
      for (size_t i = 0; i < offsets_.size(); ++i) {
        offsets_[i] += steps * geometries_[i].strides[axis];
      }
      if (!carries) return;
      index_[axis] = 0;
    }
  }

 private:
  absl::Span<const Geometry> geometries_;
  Dims index_;
  Dims offsets_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_DATAFLOW_GEOMETRY_H_
