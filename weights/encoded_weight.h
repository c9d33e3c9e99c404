// The codec of each Encoding.

#ifndef GRAFT_WEIGHTS_ENCODED_WEIGHT_H_
#define GRAFT_WEIGHTS_ENCODED_WEIGHT_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/builder.h"
#include "graft/ops/encoding.h"

namespace graft {

// Some rows of a grouped weight, unpacked. Both tensors are contiguous.
struct GroupedRows {
  // int8 [rows, groups * group_size]. What fills a short last group is zero.
  at::Tensor values;
  at::Tensor scales;  // float32 [rows, groups], of either sign.
};

// A constant float32 tensor as a model stores it: in 16, 8 or 4 bits. It stands
// for (values - zero_points) * scales. Its functions may throw, as LibTorch
// does.
//
// A grouped weight is a matrix without zero points. Its `values` and `scales`
// are laid out as in a GroupedMatrix of ops/groups.h, so ask for its sizes()
// and its Rows().
struct EncodedWeight {
  bool is_grouped() const {
    return encoding.granularity == Encoding::Granularity::kGroup;
  }
  std::vector<int64_t> sizes() const;  // Those of ToFloat().
  at::Tensor ToFloat() const;
  EncodedWeight Permuted(at::IntArrayRef axes) const;
  // If it is int8 around zero, with scales that vary along axis 0 at most:
  // one scale for each index of that axis.
  std::optional<std::vector<float>> SymmetricScales() const;
  // Of a grouped weight: the stored rows from `first` up to `last`.
  GroupedRows Rows(int64_t first, int64_t last) const;

  at::Tensor values = {};
  // Undefined, or with the rank of `values`, to which they broadcast.
  at::Tensor scales = {};
  at::Tensor zero_points = {};
  Encoding encoding = Encoding::Floats(DType::kFloat32);
  // Of a grouped weight: how long a stored row is, without what fills its last
  // group; and whether the stored rows are the columns of ToFloat().
  int64_t columns = 0;
  bool transposed = false;
};

// Rounds `weight` to the nearest floats, or integers with a scale for the
// tensor, for each channel, or for each group in the rows of a matrix. Fails if
// it is not finite, before or after.
absl::StatusOr<EncodedWeight> Encode(const at::Tensor& weight,
                                     const Encoding& encoding);

// The grouped weight of `levels`, whole numbers [rows, columns], and `scales`,
// [rows, groups]. Those are stored in float16 if that holds them exactly.
EncodedWeight PackGroups(const at::Tensor& levels, const at::Tensor& scales,
                         const Encoding& encoding);

// For each group of `matrix`, the float32 scale that puts its extreme at an end
// of the grid.
at::Tensor ExtremeScales(const at::Tensor& matrix, const Encoding& encoding);

// `scales` rounded to float16, unless that would spoil one of their rows.
at::Tensor CompactScales(const at::Tensor& scales);

// `matrix` as [rows, groups, group_size], with zeros to fill the last group.
at::Tensor InGroups(const at::Tensor& matrix, int64_t group_size);

// Adds constants for `weight`, named after `name`, and returns the last of the
// calls that make float32 of them.
absl::StatusOr<Node*> InsertEncodedWeight(Builder& builder,
                                          absl::string_view name,
                                          const EncodedWeight& weight);

// The reverse: what `node` makes float32 of. `constant` gives the tensor that
// an argument always is, if there is one. The floats are never computed.
std::optional<EncodedWeight> ReadEncodedWeight(
    const Node& node,
    absl::FunctionRef<std::optional<at::Tensor>(const Argument&)> constant);

// `vector` shaped to broadcast along `axis` of a tensor of `rank`.
at::Tensor AlongAxis(const at::Tensor& vector, int64_t rank, int64_t axis);

// The elements of `tensor` in row-major order.
std::vector<float> ToFloats(const at::Tensor& tensor);

}  // namespace graft

#endif  // GRAFT_WEIGHTS_ENCODED_WEIGHT_H_
