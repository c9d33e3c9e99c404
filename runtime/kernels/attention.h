#ifndef GRAFT_RUNTIME_KERNELS_ATTENTION_H_
#define GRAFT_RUNTIME_KERNELS_ATTENTION_H_

#include <cstdint>

#include "graft/runtime/kernels/operands.h"

namespace graft::kernels {

// A [batch, heads, rows, columns] tensor whose last axis is dense. A stride of
// 0 broadcasts.
template <typename T>
struct Heads {
  int64_t Offset(int64_t batch, int64_t head, int64_t row) const {
    return batch * batch_stride + head * head_stride + row * row_stride;
  }
  T* Row(int64_t batch, int64_t head, int64_t row) const {
    return data + Offset(batch, head, row);
  }

  T* data = nullptr;
  int64_t batch_stride = 0;
  int64_t head_stride = 0;
  int64_t row_stride = 0;
};

// softmax(query key^T * scale + mask) value. Every size is positive.
struct Attention {
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;        // Of a query and a key.
  int64_t value_depth = 0;  // Of a value and an output.
  float scale = 1;
  bool causal = false;  // Query i sees keys 0 to i.

  // So many neighbouring heads of queries share one of keys and values.
  int64_t group = 1;
  Element cached = Element::kFloat;  // Of keys and values: any kind of float.

  Heads<const float> query = {};
  Heads<const void> key = {};
  Heads<const void> value = {};
  // Optional, [queries, keys]: one to add, or one that is true for keys to see.
  Heads<const float> mask = {};
  Heads<const bool> visible = {};
  Heads<float> output = {};
};

// As aten.scaled_dot_product_attention: a query that sees no key gets zeros.
// The keys and values after the last that a mask shows are not read, so a cache
// costs only as much as it is filled.
void Attend(const Attention& attention);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_ATTENTION_H_
