// Files of tensors: .safetensors, .npz, .npy, and what torch.save writes.

#ifndef GRAFT_MODEL_TENSOR_FILE_H_
#define GRAFT_MODEL_TENSOR_FILE_H_

#include <ATen/core/ivalue.h>

#include <map>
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

// The same as one value: what torch.load gives, with each object as a dict of
// its attributes, or a dict by key for the other kinds.
absl::StatusOr<c10::IValue> ReadTensorTree(const std::string& path);
// The items of such a value by key or by position, or else the value as "0".
std::vector<NamedValue> NamedItems(const c10::IValue& tree);

// Writes tensors, and numbers as 0-dim tensors, to a safetensors file that
// appears whole or not at all. `metadata` goes in its header.
absl::Status WriteTensorFile(
    absl::Span<const NamedValue> values, const std::string& path,
    const std::map<std::string, std::string>& metadata = {});

}  // namespace graft

#endif  // GRAFT_MODEL_TENSOR_FILE_H_
