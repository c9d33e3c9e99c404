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

// A constant float32 tensor as a model stores it, which may be in 16 or 8 bits.
// It stands for (values - zero_points) * scales. Its functions may throw, as
// LibTorch does.
struct EncodedWeight {
  at::Tensor ToFloat() const;
  EncodedWeight Permuted(at::IntArrayRef axes) const;
  // If it is int8 around zero, with scales that vary along axis 0 at most:
  // one scale for each index of that axis.
  std::optional<std::vector<float>> SymmetricScales() const;

  at::Tensor values = {};
  // Undefined, or with the rank of `values`, to which they broadcast.
  at::Tensor scales = {};
  at::Tensor zero_points = {};
  Encoding encoding = Encoding::Floats(DType::kFloat32);
};

// Rounds `weight` to floats, or to integers with a scale for the tensor or for
// each channel. Fails if it is not finite, before or after.
absl::StatusOr<EncodedWeight> Encode(const at::Tensor& weight,
                                     const Encoding& encoding);

// Adds constants for `weight`, named after `name`, and returns the call that
// makes float32 of them.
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
