#ifndef GRAFT_RUNTIME_KERNELS_ATTENTION_H_
#define GRAFT_RUNTIME_KERNELS_ATTENTION_H_

#include <cstdint>

namespace graft::kernels {

// A [batch, heads, rows, columns] tensor whose last axis is dense. A stride of
// 0 broadcasts.
template <typename T>
struct Heads {
  T* Row(int64_t batch, int64_t head, int64_t row) const {
    return data + batch * batch_stride + head * head_stride + row * row_stride;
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

  Heads<const float> query = {};
  Heads<const float> key = {};
  Heads<const float> value = {};
  // Optional, [queries, keys]: one to add, or one that is true for keys to see.
  Heads<const float> mask = {};
  Heads<const bool> visible = {};
  Heads<float> output = {};
};

// As aten.scaled_dot_product_attention: a query that sees no key gets zeros.
void Attend(const Attention& attention);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_ATTENTION_H_
