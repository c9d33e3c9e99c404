// Between tensors and the bytes that files hold.

#ifndef GRAFT_MODEL_TENSORS_RAW_TENSOR_H_
#define GRAFT_MODEL_TENSORS_RAW_TENSOR_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/model/io/bytes.h"

namespace graft {

// A storage that shares `bytes`, or a copy of them if they are not aligned.
absl::StatusOr<c10::Storage> StorageOver(Bytes bytes);

// A tensor in `storage`. Fails unless every element lies inside it.
absl::StatusOr<at::Tensor> ViewOf(c10::Storage storage, c10::ScalarType dtype,
                                  absl::Span<const int64_t> sizes,
                                  absl::Span<const int64_t> strides,
                                  int64_t offset);

// A contiguous tensor of exactly `bytes`.
absl::StatusOr<at::Tensor> DenseTensor(Bytes bytes, c10::ScalarType dtype,
                                       absl::Span<const int64_t> sizes);

// `tensor` in a form that its storage, sizes and strides describe in full.
// Fails for sparse, quantized and oneDNN tensors, and for other devices.
absl::StatusOr<at::Tensor> Storable(const at::Tensor& tensor);

// The bytes of a Storable() tensor, from its first element to its last.
absl::string_view SpannedBytes(const at::Tensor& tensor);

}  // namespace graft

#endif  // GRAFT_MODEL_TENSORS_RAW_TENSOR_H_
