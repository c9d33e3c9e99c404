#ifndef GRAFT_MODEL_TENSORS_SAFETENSORS_H_
#define GRAFT_MODEL_TENSORS_SAFETENSORS_H_

#include <ATen/core/Tensor.h>

#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/model/io/bytes.h"

namespace graft {

using TensorsByName = std::map<std::string, at::Tensor>;

// These may throw; see CatchExceptions().
absl::StatusOr<TensorsByName> ReadSafetensors(const Bytes& file);
absl::Status WriteSafetensors(
    const TensorsByName& tensors,
    const std::map<std::string, std::string>& metadata,
    const std::string& path);

}  // namespace graft

#endif  // GRAFT_MODEL_TENSORS_SAFETENSORS_H_
