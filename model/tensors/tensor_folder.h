#ifndef GRAFT_MODEL_TENSORS_TENSOR_FOLDER_H_
#define GRAFT_MODEL_TENSORS_TENSOR_FOLDER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace graft {

// Paths, in byte order.
struct TensorFolder {
  // What holds tensors, or seems meant to, so that reading it either works or
  // says why not.
  std::vector<std::string> data;
  // The rest: notes, pictures, models and hidden folders. What file managers
  // leave behind is in neither.
  std::vector<std::string> others;
};

// Sorts the files under `folder`, at any depth and through links.
absl::StatusOr<TensorFolder> ListTensorFolder(const std::string& folder);

}  // namespace graft

#endif  // GRAFT_MODEL_TENSORS_TENSOR_FOLDER_H_
