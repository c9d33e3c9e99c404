#include "graft/runtime/tuned/simd/copy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "graft/runtime/kernels/parallel.h"

namespace graft::tuned {
namespace {

// A transposed tile of this side uses each cache line whole, on both sides.
constexpr int64_t kTransposedSide = 32;
constexpr int64_t kRunLength = 8192;

}  // namespace

CopyKernel::CopyKernel(const Geometry& from, const Geometry& to,
                       size_t element_bytes)
    : element_bytes_(element_bytes) {
  Geometry geometries[] = {to, from};
  Coalesce(absl::MakeSpan(geometries), 2);
  to_ = geometries[0];
  from_ = geometries[1];
  const int64_t rows = from_.rank() - 2;
  for (int64_t axis = 0; axis < rows; ++axis) {
    if (from_.strides[axis] != 1) continue;
    from_ = from_.Transposed(axis, rows);
    to_ = to_.Transposed(axis, rows);
    break;
  }
}

template <size_t kBytes>
void CopyKernel::RunAs(const void* from, void* to) const {
  const int64_t outer = to_.rank() - 2;
  const int64_t rows = to_.sizes[outer];
  const int64_t columns = to_.sizes.back();
  const int64_t from_step = from_.strides.back() * kBytes;
  const int64_t to_step = to_.strides.back() * kBytes;
  const bool runs = from_step == kBytes && to_step == kBytes;
  const int64_t width = std::min(columns, runs ? kRunLength : kTransposedSide);
  const int64_t height = std::min(rows, runs ? 1 : kTransposedSide);
  const int64_t across = kernels::CeilDiv(columns, width);
  const int64_t down = kernels::CeilDiv(rows, height);

  const auto copy_tile = [&](int64_t matrix, int64_t top, int64_t left) {
    const int64_t count = std::min(width, columns - left);
    const auto* from_tile = static_cast<const char*>(from) + left * from_step +
                            OffsetOf(from_, outer, matrix) * kBytes;
    auto* to_tile = static_cast<char*>(to) + left * to_step +
                    OffsetOf(to_, outer, matrix) * kBytes;
    for (int64_t row = top; row < std::min(top + height, rows); ++row) {
      const char* source = from_tile + row * from_.strides[outer] * kBytes;
      char* target = to_tile + row * to_.strides[outer] * kBytes;
      if (runs) {
        std::memcpy(target, source, count * kBytes);
        continue;
      }
      for (int64_t i = 0; i < count; ++i) {
        std::memcpy(target + i * to_step, source + i * from_step, kBytes);
      }
    }
  };
  kernels::ParallelForRows(to_.count() / (rows * columns) * down * across,
                           height * width, [&](kernels::Range tiles) {
                             for (int64_t i = tiles.begin; i < tiles.end; ++i) {
                               copy_tile(i / across / down,
                                         i / across % down * height,
                                         i % across * width);
                             }
                           });
}

void CopyKernel::Run(const void* from, void* to) const {
  if (to_.count() == 0) return;
  switch (element_bytes_) {
    case 1:
      return RunAs<1>(from, to);
    case 2:
      return RunAs<2>(from, to);
    case 4:
      return RunAs<4>(from, to);
    case 8:
      return RunAs<8>(from, to);
    default:
      return RunAs<16>(from, to);
  }
}

}  // namespace graft::tuned
