#include "graft/runtime/tuned/simd/gather.h"

#include <atomic>
#include <cstring>
#include <utility>

#include "graft/runtime/kernels/parallel.h"

namespace graft::tuned {
namespace {

constexpr size_t kPlain = 0;
constexpr size_t kTable = 1;
constexpr size_t kFirstIndex = 2;

// Single elements are common, and a call of memcpy() would dwarf them.
void CopyBytes(const char* from, size_t bytes, char* to) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes == 1) {
    *to = *from;
  } else {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace

GatherKernel::GatherKernel(std::vector<Geometry> geometries,
                           std::vector<Index> indices, size_t element_bytes,
                           Element fill)
    : geometries_(std::move(geometries)),
      indices_(std::move(indices)),
      element_bytes_(element_bytes),
      fill_(fill) {
  Coalesce(absl::MakeSpan(geometries_), 1);
  whole_rows_ = true;
  for (size_t i = 0; i < geometries_.size(); ++i) {
    whole_rows_ &= geometries_[i].strides.back() == (i < kFirstIndex ? 1 : 0);
  }
}

int64_t GatherKernel::rows() const {
  return geometries_[kPlain].count() / geometries_[kPlain].sizes.back();
}

template <typename Copy>
bool GatherKernel::ForEachRun(int64_t first, int64_t last, void* const* indices,
                              const Copy& copy) const {
  const int64_t columns = geometries_[kPlain].sizes.back();
  const int64_t length = whole_rows_ ? columns : 1;
  RowCursor cursor(geometries_, first);
  for (int64_t row = first; row < last; ++row, cursor.Next()) {
    for (int64_t column = 0; column < columns; column += length) {
      const auto offset = [&](size_t i) {
        return cursor.offset(i) + column * geometries_[i].strides.back();
      };
      int64_t picked = offset(kTable);
      bool fills = false;
      for (size_t i = 0; i < indices_.size(); ++i) {
        const Index& index = indices_[i];
        const int64_t at = offset(kFirstIndex + i);
        int64_t value = index.narrow
                            ? static_cast<const int32_t*>(indices[i])[at]
                            : static_cast<const int64_t*>(indices[i])[at];
        if (value < 0 && index.negative == Negative::kFill) {
          fills = true;
          continue;
        }
        if (value < 0 && index.negative == Negative::kFromTheEnd)
          value += index.size;
        if (value < 0 || value >= index.size) return false;
        picked += value * index.stride;
      }
      copy(offset(kPlain), fills ? -1 : picked, length);
    }
  }
  return true;
}

bool GatherKernel::Gather(const void* table, void* const* indices,
                          void* plain) const {
  const size_t size = element_bytes_;
  const auto copy = [&](int64_t at, int64_t picked, int64_t count) {
    char* to = static_cast<char*>(plain) + at * size;
    if (picked >= 0) {
      CopyBytes(static_cast<const char*>(table) + picked * size, count * size,
                to);
    } else if (fill_ == Element()) {
      std::memset(to, 0, count * size);
    } else {
      for (int64_t i = 0; i < count; ++i)
        CopyBytes(fill_.data(), size, to + i * size);
    }
  };
  std::atomic<bool> in_range = true;
  kernels::ParallelForRows(
      rows(), geometries_[kPlain].sizes.back(), [&](kernels::Range some) {
        if (!ForEachRun(some.begin, some.end, indices, copy)) {
          in_range = false;
        }
      });
  return in_range;
}

bool GatherKernel::Scatter(const void* plain, void* const* indices, void* table,
                           BeforeWrite before_write) const {
  const size_t size = element_bytes_;
  return ForEachRun(0, rows(), indices,
                    [&](int64_t at, int64_t picked, int64_t count) {
                      char* to = static_cast<char*>(table) + picked * size;
                      before_write(to, count * size);
                      CopyBytes(static_cast<const char*>(plain) + at * size,
                                count * size, to);
                    });
}

}  // namespace graft::tuned
