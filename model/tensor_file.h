// Files of tensors: .safetensors, .npz, .npy, and what torch.save writes.

#ifndef GRAFT_MODEL_TENSOR_FILE_H_
#define GRAFT_MODEL_TENSOR_FILE_H_

#include <ATen/core/ivalue.h>

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace graft {

struct NamedValue {
  std::string name;   // Its key, or its position ("0") in a file without keys.
  c10::IValue value;  // A tensor, unless torch.save wrote something else.
};

// Reads a file of any of the four kinds, told apart by content.
absl::StatusOr<std::vector<NamedValue>> ReadTensorFile(const std::string& path);

// Writes tensors, and numbers as 0-dim tensors, to a safetensors file that
// appears whole or not at all.
absl::Status WriteTensorFile(absl::Span<const NamedValue> values,
                             const std::string& path);

}  // namespace graft

#endif  // GRAFT_MODEL_TENSOR_FILE_H_
