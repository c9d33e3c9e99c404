#ifndef GRAFT_RUNTIME_TUNED_SIMD_GATHER_H_
#define GRAFT_RUNTIME_TUNED_SIMD_GATHER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "graft/runtime/tuned/dataflow/geometry.h"

namespace graft::tuned {

// Copies elements of any dtype between a plain tensor and the places of a table
// that tensors of indices pick.
class GatherKernel {
 public:
  // What a negative index means.
  enum class Negative : uint8_t { kError, kFromTheEnd, kFill };

  // It picks along an axis of the table.
  struct Index {
    int64_t size = 0;
    int64_t stride = 0;
    Negative negative = Negative::kError;
    bool narrow = false;  // It holds int32, and not int64.
  };
  using Element = std::array<char, 16>;
  using BeforeWrite = absl::FunctionRef<void(void* start, size_t bytes)>;

  // `geometries` are those of the plain tensor, the table and each of
  // `indices`, all with the sizes of the first. The table's has no stride where
  // an index picks. Their offsets are for the pointers to include.
  GatherKernel(std::vector<Geometry> geometries, std::vector<Index> indices,
               size_t element_bytes, Element fill = {});

  // Both return false, part of the way through, for an index out of range.
  bool Gather(const void* table, void* const* indices, void* plain) const;
  // Of equal indices, the last wins.
  bool Scatter(const void* plain, void* const* indices, void* table,
               BeforeWrite before_write) const;

 private:
  // Calls copy(offset in the plain tensor, in the table or -1, count) for each
  // run of neighbours in the rows from `first` up to `last`.
  template <typename Copy>
  bool ForEachRun(int64_t first, int64_t last, void* const* indices,
                  const Copy& copy) const;
  int64_t rows() const;

  std::vector<Geometry> geometries_;
  std::vector<Index> indices_;
  size_t element_bytes_;
  Element fill_;
  bool whole_rows_;  // Each row is one run.
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_SIMD_GATHER_H_
