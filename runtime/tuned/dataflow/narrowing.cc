#include "graft/runtime/tuned/dataflow/narrowing.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"

namespace graft::tuned {
namespace {

// The first index along `axis` of `array` that `readers` see, and the end.
std::pair<int64_t, int64_t> IndicesRead(const Geometry& array, int64_t axis,
                                        absl::Span<Operand* const> readers) {
  // A layout in which each element's address is its index along the axis.
  Geometry indices{.sizes = array.sizes, .strides = Dims(array.rank(), 0)};
  indices.strides[axis] = 1;
  int64_t first = array.sizes[axis];
  int64_t end = 0;
  for (const Operand* reader : readers) {
    const std::optional<Geometry> seen =
        Restride(reader->geometry, array, indices);
    if (!seen || seen->count() == 0) return {0, array.sizes[axis]};
    first = std::min(first, seen->offset);
    end = std::max(end, seen->offset + 1 +
                            OffsetOf(*seen, seen->rank(), seen->count() - 1));
  }
  return {first, end};
}

// Shrinks `array` to [first, end) along `axis`, if every reader can follow.
bool Shrink(Geometry& array, int64_t axis, int64_t first, int64_t end,
            absl::Span<Operand* const> readers) {
  const Geometry smaller = Geometry::Dense(
      array.Narrowed(axis, first, end - first).sizes, array.order());
  const Geometry moved{array.sizes, smaller.strides,
                       -first * smaller.strides[axis]};
  std::vector<Geometry> views;
  for (const Operand* reader : readers) {
    std::optional<Geometry> view = Restride(reader->geometry, array, moved);
    if (!view) return false;
    views.push_back(*std::move(view));
  }
  for (size_t i = 0; i < readers.size(); ++i) readers[i]->geometry = views[i];
  array = smaller;
  return true;
}

}  // namespace

void SkipUnreadRows(Dataflow& dataflow) {
  std::vector<absl::InlinedVector<Operand*, 4>> readers(dataflow.arrays.size());
  for (auto operation = dataflow.operations.rbegin();
       operation != dataflow.operations.rend(); ++operation) {
    const int output = operation->outputs.front();
    Array& array = dataflow.arrays[output];
    Geometry& result = array.geometry;
    const bool is_read_whole =
        array.escapes ||
        absl::c_any_of(readers[output], [&](const Operand* reader) {
          return reader->geometry.count() == result.count() &&
                 !reader->geometry.MayOverlap();
        });
    for (int64_t axis = 0; !is_read_whole && axis < result.rank(); ++axis) {
      const std::vector<int> inputs = operation->InputsAlong(result, axis);
      if (inputs.empty()) continue;
      const auto [first, end] = IndicesRead(result, axis, readers[output]);
      if (end <= first || end - first == result.sizes[axis] ||
          !Shrink(result, axis, first, end, readers[output])) {
        continue;
      }
      for (const int input : inputs) {
        Geometry& geometry = operation->inputs[input].geometry;
        geometry = geometry.Narrowed(axis, first, end - first);
      }
    }
    for (Operand& input : operation->inputs) {
      readers[input.array].push_back(&input);
    }
  }
}

}  // namespace graft::tuned
