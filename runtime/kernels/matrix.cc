#include "graft/runtime/kernels/matrix.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/multiply.h"
#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/matrix.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelWidth = 2 * kLanes;

HWY_INLINE void Transpose(Floats (&square)[kLanes]) {
  Unrolled<hwy::FloorLog2(kLanes)>([&](int) GRAFT_INLINE_LAMBDA {
    Floats mixed[kLanes];
    Unrolled<kLanes / 2>([&](int i) GRAFT_INLINE_LAMBDA {
      const Floats upper = square[i];
      const Floats lower = square[i + kLanes / 2];
      mixed[2 * i] = Opaque(hn::InterleaveWholeLower(kF32, upper, lower));
      mixed[2 * i + 1] = Opaque(hn::InterleaveWholeUpper(kF32, upper, lower));
    });
    Unrolled<kLanes>([&](int i) GRAFT_INLINE_LAMBDA { square[i] = mixed[i]; });
  });
}

// Packs `count` columns, at most a vector's, that start at `from`.
template <typename T>
HWY_INLINE void PackColumns(const Matrix& matrix, const T* from, int64_t count,
                            Word* to) {
  if (matrix.column_stride == 1 || matrix.columns == 1) {
    for (int64_t row = 0; row < matrix.rows; ++row) {
      hn::StoreU(LoadAsFloats(from + row * matrix.row_stride, count), kF32,
                 to + row * kPanelWidth);
    }
    return;
  }
  ForEachVector(matrix.rows, [&](int64_t row,
                                 int64_t rows) GRAFT_INLINE_LAMBDA {
    Floats square[kLanes];
    Unrolled<kLanes>([&](int i) GRAFT_INLINE_LAMBDA {
      square[i] =
          i < count ? LoadAsFloats(from + i * matrix.column_stride + row, rows)
                    : hn::Zero(kF32);
    });
    Transpose(square);
    Unrolled<kLanes>([&](int i) GRAFT_INLINE_LAMBDA {
      if (i < rows) hn::StoreU(square[i], kF32, to + (row + i) * kPanelWidth);
    });
  });
}

void PackMatrix(const Matrix& matrix, const Panels& panels) {
  WithFloats(
      matrix.element, matrix.data, [&](const auto* data) GRAFT_INLINE_LAMBDA {
        for (int64_t column = 0; column < matrix.columns; column += kLanes) {
          const int64_t within = column % kPanelWidth;
          PackColumns(matrix, data + column * matrix.column_stride,
                      std::min(kLanes, matrix.columns - column),
                      panels.From(column - within).data + within);
        }
      });
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {
namespace {

// Terms that are added one by one.
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockRows = 16 * kTileRows;
// A block of the right-hand matrix stays in the L2 cache.
constexpr int64_t kBlockWords = 64 << 10;
// With fewer multiplications, a second thread does not repay its start.
constexpr int64_t kLeastSharedWork = 1 << 15;

void MultiplyBlock(const MatrixProduct& product, Range rows, Range columns,
                   bool fresh) {
  Matrix right = product.right;
  const Panels panels{
      Scratch(ScratchUse::kInput, Panels::WordsFor(right.rows, columns.size())),
      right.rows};
  if (fresh) {
    right.data = static_cast<const char*>(right.data) +
                 columns.begin * right.column_stride * SizeOf(right.element);
    right.columns = columns.size();
    PackPanels(right, panels);
  }
  std::array<const float*, kBlockRows> starts;
  for (int64_t i = 0; i < rows.size(); ++i) {
    starts[i] = static_cast<const float*>(product.left.data) +
                (rows.begin + i) * product.left.row_stride;
  }
  const int64_t width = product.right.columns;
  float* output = product.output + rows.begin * width + columns.begin;
  const bool whole_vectors = columns.size() % VectorWidth() == 0;
  const int64_t stride =
      whole_vectors ? width : RoundUp(columns.size(), PanelWidth());
  float* sums =
      whole_vectors ? output : Scratch(ScratchUse::kSums, rows.size() * stride);
  MultiplyOnThisThread({starts.data(), rows.size(), right.rows, panels,
                        columns.size(), sums, stride});
  for (int64_t i = 0; !whole_vectors && i < rows.size(); ++i) {
    std::copy_n(sums + i * stride, columns.size(), output + i * width);
  }
}

}  // namespace

HWY_EXPORT(PackMatrix);

int64_t Panels::WordsFor(int64_t depth, int64_t columns) {
  return depth * RoundUp(columns, PanelWidth());
}

void PackPanels(const Matrix& matrix, const Panels& panels) {
  HWY_DYNAMIC_DISPATCH(PackMatrix)(matrix, panels);
}

void MultiplyOnThisThread(const RowsByPanels& product) {
  const int64_t tile_width = TileWidth();
  const int64_t panel_width = PanelWidth();
  for (int64_t start = 0; start < product.depth; start += kBlockDepth) {
    for (int64_t column = 0; column < product.columns; column += tile_width) {
      Multiply({.rows = product.rows,
                .row_count = product.row_count,
                .runs = &start,
                .run_length = std::min(kBlockDepth, product.depth - start),
                .panel = product.panels.From(column).data + start * panel_width,
                .panel_stride = panel_width * product.panels.depth,
                .columns = std::min(tile_width, product.columns - column),
                .initial = start > 0 ? product.sums + column : nullptr,
                .initial_stride = product.sums_stride,
                .sums = product.sums + column,
                .sums_stride = product.sums_stride});
    }
  }
}

void MultiplyMatrices(int64_t batch,
                      absl::FunctionRef<MatrixProduct(int64_t)> product_at) {
  const MatrixProduct first = product_at(0);
  const int64_t words = first.right.rows * first.right.columns;
  const Partition rows(first.left.rows, CeilDiv(first.left.rows, kBlockRows),
                       kTileRows);
  const bool is_small = first.left.rows * words < kLeastSharedWork;
  const Partition columns(
      first.right.columns,
      std::max(CeilDiv(words, kBlockWords),
               is_small ? 1 : CeilDiv(ThreadCount(), batch * rows.size())),
      TileWidth());
  ParallelForGroups(batch * columns.size(), rows.size(),
                    [&](int64_t block, int64_t band, bool fresh) {
                      MultiplyBlock(product_at(block / columns.size()),
                                    rows[band], columns[block % columns.size()],
                                    fresh);
                    });
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
