// Products of float matrices, both of which may change from call to call.

#ifndef GRAFT_RUNTIME_KERNELS_MATRIX_H_
#define GRAFT_RUNTIME_KERNELS_MATRIX_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/operands.h"

namespace graft::kernels {

// One of the strides is 1, unless its axis has a single index.
struct Matrix {
  const void* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  Element element = Element::kFloat;  // Any kind of float.
};

// A right-hand matrix as Multiply() reads it.
struct Panels {
  // What a matrix of `depth` rows takes.
  static int64_t WordsFor(int64_t depth, int64_t columns);

  // From `column` on, which is a multiple of PanelWidth().
  Panels From(int64_t column) const { return {data + column * depth, depth}; }

  Word* data = nullptr;
  int64_t depth = 0;  // The most rows that it has room for.
};

void PackPanels(const Matrix& matrix, const Panels& panels);

// sums = rows x panels, over the first `depth` rows and `columns` columns of
// the panels. Whole vectors of sums are written.
struct RowsByPanels {
  const float* const* rows = nullptr;
  int64_t row_count = 0;
  int64_t depth = 0;
  Panels panels = {};
  int64_t columns = 0;
  float* sums = nullptr;
  int64_t sums_stride = 0;
};

void MultiplyOnThisThread(const RowsByPanels& product);

// output = left x right, for each of a batch. `left` is float32 with dense
// rows, and `output` is contiguous.
struct MatrixProduct {
  Matrix left = {};
  Matrix right = {};
  float* output = nullptr;
};

// `product_at` gives each of `batch` products, which have equal sizes.
void MultiplyMatrices(int64_t batch,
                      absl::FunctionRef<MatrixProduct(int64_t)> product_at);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_MATRIX_H_
