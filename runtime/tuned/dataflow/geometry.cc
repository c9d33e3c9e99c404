#include "graft/runtime/tuned/dataflow/geometry.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/algorithm/container.h"

namespace graft::tuned {

AxisOrder RowMajor(int64_t rank) {
  AxisOrder order(rank);
  absl::c_iota(order, 0);
  return order;
}

AxisOrder WithInnermost(int64_t rank, int64_t axis) {
  AxisOrder order = RowMajor(rank);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return order;
}

Geometry Geometry::Dense(absl::Span<const int64_t> sizes,
                         const AxisOrder& order) {
  Geometry dense{.sizes = Dims(sizes.begin(), sizes.end()),
                 .strides = Dims(sizes.size())};
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    dense.strides[*axis] = stride;
    stride *= std::max<int64_t>(sizes[*axis], 1);
  }
  return dense;
}

int64_t Geometry::count() const {
  return absl::c_accumulate(sizes, int64_t{1}, std::multiplies<>());
}

AxisOrder Geometry::order() const {
  AxisOrder order = RowMajor(rank());
  // Unlike std::stable_sort(), this allocates nothing.
  absl::c_sort(order, [&](int64_t a, int64_t b) {
    return strides[a] != strides[b] ? strides[a] > strides[b] : a < b;
  });
  return order;
}

bool Geometry::IsDense(const AxisOrder& order) const {
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (sizes[*axis] > 1 && strides[*axis] != stride) return count() == 0;
    stride *= sizes[*axis];
  }
  return true;
}

bool Geometry::MayOverlap() const {
  const AxisOrder axes = order();
  int64_t reach = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (sizes[*axis] <= 1) continue;
    if (strides[*axis] <= reach) return true;
    reach += strides[*axis] * (sizes[*axis] - 1);
  }
  return false;
}

bool Geometry::Repeats() const {
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (sizes[axis] > 1 && strides[axis] == 0) return true;
  }
  return false;
}

bool Geometry::SameAs(const Geometry& other) const {
  if (sizes != other.sizes || offset != other.offset) return false;
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (sizes[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

Geometry Geometry::BroadcastTo(absl::Span<const int64_t> target) const {
  Geometry result{.sizes = Dims(target.begin(), target.end()),
                  .strides = Dims(target.size(), 0),
                  .offset = offset};
  const int64_t added = result.rank() - rank();
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (sizes[axis] == target[added + axis]) {
      result.strides[added + axis] = strides[axis];
    }
  }
  return result;
}

Geometry Geometry::BroadcastTo(absl::Span<const int64_t> target,
                               int64_t end) const {
  Geometry longer = *this;
  for (; end < std::ssize(target); ++end)
    longer = longer.WithAxis(longer.rank());
  return longer.BroadcastTo(target);
}

Geometry Geometry::Transposed(int64_t first, int64_t second) const {
  Geometry result = *this;
  std::swap(result.sizes[first], result.sizes[second]);
  std::swap(result.strides[first], result.strides[second]);
  return result;
}

Geometry Geometry::WithAxis(int64_t axis, int64_t size) const {
  Geometry result = *this;
  result.sizes.insert(result.sizes.begin() + axis, size);
  result.strides.insert(result.strides.begin() + axis, 0);
  return result;
}

Geometry Geometry::Split(int64_t axis, int64_t inner) const {
  Geometry result = WithAxis(axis, sizes[axis] / inner);
  result.sizes[axis + 1] = inner;
  result.strides[axis] = strides[axis] * inner;
  return result;
}

Geometry Geometry::WithoutAxis(int64_t axis) const {
  Geometry result = *this;
  result.sizes.erase(result.sizes.begin() + axis);
  result.strides.erase(result.strides.begin() + axis);
  return result;
}

Geometry Geometry::Narrowed(int64_t axis, int64_t start, int64_t length) const {
  Geometry result = *this;
  result.sizes[axis] = length;
  result.offset += start * strides[axis];
  return result;
}

std::optional<int64_t> Geometry::RowStride(int64_t axis) const {
  if (sizes[axis] > 1 && strides[axis] != 1) return std::nullopt;
  std::optional<int64_t> row_stride;
  int64_t rows = 1;
  for (int64_t outer = rank() - 1; outer >= 0; --outer) {
    if (outer == axis || sizes[outer] == 1) continue;
    if (!row_stride) row_stride = strides[outer];
    if (strides[outer] != *row_stride * rows) return std::nullopt;
    rows *= sizes[outer];
  }
  if (row_stride.value_or(sizes[axis]) < sizes[axis]) return std::nullopt;
  return row_stride.value_or(sizes[axis]);
}

std::optional<Geometry> Restride(const Geometry& view, const Geometry& from,
                                 const Geometry& to) {
  if (view.count() == 0) return Geometry{view.sizes, view.strides, to.offset};
  Geometry layouts[] = {from, to};
  Coalesce(absl::MakeSpan(layouts), 1);
  const auto& [old_layout, new_layout] = layouts;

  // Each axis of the view must walk along one axis of the tensor, and all of
  // them together must not run off its end.
  Geometry result{.sizes = view.sizes,
                  .strides = Dims(view.rank(), 0),
                  .offset = to.offset};
  Dims reach(old_layout.rank());
  for (int64_t axis = 0; axis < old_layout.rank(); ++axis) {
    if (old_layout.sizes[axis] == 1) continue;
    reach[axis] =
        view.offset / old_layout.strides[axis] % old_layout.sizes[axis];
    result.offset += reach[axis] * new_layout.strides[axis];
  }
  for (int64_t view_axis = 0; view_axis < view.rank(); ++view_axis) {
    const int64_t stride = view.strides[view_axis];
    if (view.sizes[view_axis] == 1 || stride == 0) continue;
    int64_t axis = 0;
    while (old_layout.strides[axis] > stride) ++axis;
    if (stride % old_layout.strides[axis] != 0) return std::nullopt;
    const int64_t step = stride / old_layout.strides[axis];
    reach[axis] += step * (view.sizes[view_axis] - 1);
    if (reach[axis] >= old_layout.sizes[axis]) return std::nullopt;
    result.strides[view_axis] = step * new_layout.strides[axis];
  }
  return result;
}

void Coalesce(absl::Span<Geometry> geometries, int64_t min_rank) {
  const absl::InlinedVector<Geometry, 4> originals(geometries.begin(),
                                                   geometries.end());
  for (Geometry& geometry : geometries) {
    geometry.sizes.clear();
    geometry.strides.clear();
  }
  for (const int64_t axis : originals.front().order()) {
    const int64_t size = originals.front().sizes[axis];
    if (size == 1) continue;
    bool joins = geometries.front().rank() > 0;
    for (size_t i = 0; joins && i < geometries.size(); ++i) {
      joins = geometries[i].strides.back() == originals[i].strides[axis] * size;
    }
    for (size_t i = 0; i < geometries.size(); ++i) {
      if (!joins) {
        geometries[i].sizes.push_back(1);
        geometries[i].strides.push_back(0);
      }
      geometries[i].sizes.back() *= size;
      geometries[i].strides.back() = originals[i].strides[axis];
    }
  }
  for (Geometry& geometry : geometries) {
    while (geometry.rank() < min_rank) {
      geometry.sizes.insert(geometry.sizes.begin(), 1);
      geometry.strides.insert(geometry.strides.begin(), 1);
    }
  }
}

int64_t OffsetOf(const Geometry& geometry, int64_t axes, int64_t index) {
  int64_t offset = 0;
  for (int64_t axis = axes - 1; axis >= 0 && index > 0; --axis) {
    offset += index % geometry.sizes[axis] * geometry.strides[axis];
    index /= geometry.sizes[axis];
  }
  return offset;
}

std::optional<Dims> BroadcastSizes(absl::Span<const int64_t> first,
                                   absl::Span<const int64_t> second) {
  if (first.size() < second.size()) std::swap(first, second);
  Dims sizes(first.begin(), first.end());
  auto size = sizes.end() - second.size();
  for (const int64_t other : second) {
    if (*size == 1) *size = other;
    if (*size++ != other && other != 1) return std::nullopt;
  }
  return sizes;
}

RowCursor::RowCursor(absl::Span<const Geometry> geometries, int64_t row)
    : geometries_(geometries),
      index_(geometries.front().rank() - 1),
      offsets_(geometries.size()) {
  const Dims& sizes = geometries.front().sizes;
  for (int64_t axis = std::ssize(index_) - 1; axis >= 0 && row > 0; --axis) {
    index_[axis] = row % sizes[axis];
    row /= sizes[axis];
    for (size_t i = 0; i < offsets_.size(); ++i) {
      offsets_[i] += index_[axis] * geometries[i].strides[axis];
    }
  }
}

}  // namespace graft::tuned
