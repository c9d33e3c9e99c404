#ifndef GRAFT_MODEL_TORCHSCRIPT_TORCHSCRIPT_FILE_H_
#define GRAFT_MODEL_TORCHSCRIPT_TORCHSCRIPT_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "graft/model/model.h"

namespace graft {

// Opens what torch.jit.save wrote. Such a file is a program, and opening it
// runs its `__setstate__` methods. The error does not name the path.
absl::StatusOr<Model> LoadTorchScript(const std::string& path);

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_TORCHSCRIPT_FILE_H_
