// How a graph spells encodings with a scale for each group of neighbours in a
// row. Stock PyTorch runs them all.

#ifndef GRAFT_OPS_GROUPS_H_
#define GRAFT_OPS_GROUPS_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "graft/ir/builder.h"
#include "graft/ir/node.h"
#include "graft/ops/encoding.h"

namespace graft {

inline constexpr int64_t kDefaultGroupSize = 32;

// What a stored half of a byte is greater than the integer that it stands for.
inline constexpr int64_t kNibbleOffset = 8;

// Integers of 4 or 8 `bits` around zero, with a scale for each group.
Encoding GroupedEncoding(int bits, int64_t group_size);

// The last group of a row may be short.
constexpr int64_t CountGroups(int64_t columns, int64_t group_size) {
  return (columns + group_size - 1) / group_size;
}

// A float32 matrix that is made from stored integers and scales:
//
//   values = cat([values & 15, values >> 4], 2)    if packed, and then
//   values = flatten(values[..., :group_size], 1)  with a slice if that is odd
//   matrix = dequantize_per_channel_group(values, scales, offset)
//   matrix = matrix[:, :columns]             if the last group is short
//   matrix = matrix.t()                      if transposed
struct GroupedMatrix {
  // int8 [rows, groups * group_size], or if packed uint8 [rows, groups,
  // (group_size + 1) / 2].
  Value* values = nullptr;
  Value* scales = nullptr;  // Floats, [rows, groups].
  // float32 [1]: kNibbleOffset if packed, and else 0.
  Value* offset = nullptr;
  Encoding encoding = {};  // Of the integers that `values` stand for.
  bool packed = false;
  std::optional<int64_t> columns = {};  // If the last group is short.
  bool transposed = false;
};

// Both deal in the last call of the spelling. The reader checks no tensor.
absl::StatusOr<Node*> InsertGroupedMatrix(Builder& builder,
                                          const GroupedMatrix& matrix);
std::optional<GroupedMatrix> AsGroupedMatrix(const Node& last);

// True for the calls that split the bytes of a packed matrix. To fold them
// would double its size.
bool UnpacksNibbles(const Node& node);

// A float32 tensor, rounded to int8 in blocks along its last axis on each call.
// With s = max(largest magnitude in the block, 1e-5) / 127, each x becomes
// round(x * (1 / s)) * s, ties to even.
//
//   x = pad(x)                               if the last block is short
//   x = unflatten(x, -1, [blocks, block_size])
//   s = choose_qparams_per_token(x)
//   x = flatten(dequantize_per_token(quantize_per_token(x, s), s), -2)
//   x = x[..., :columns]                     if the last block is short
struct BlockRounding {
  Value* input = nullptr;
  int64_t block_size = kDefaultGroupSize;
  int64_t columns = 0;  // Of `input`, whose other sizes may be unknown.
};

absl::StatusOr<Node*> InsertBlockRounding(Builder& builder,
                                          const BlockRounding& rounding);
std::optional<BlockRounding> AsBlockRounding(const Node& last);

// A call that gives a row of a table for each index. Its table is encoded as
// the weight of a linear layer is, and may be the same value.
struct Lookup {
  Argument table;
  Argument indices;
};

std::optional<Lookup> AsLookup(const Node& node);

}  // namespace graft

#endif  // GRAFT_OPS_GROUPS_H_
