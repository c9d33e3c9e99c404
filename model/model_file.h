#ifndef GRAFT_MODEL_MODEL_FILE_H_
#define GRAFT_MODEL_MODEL_FILE_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/model/model.h"

namespace graft {

// Opens a torch.export archive or a TorchScript file, told apart by content.
// An archive's weights are memory-mapped, and opening it runs nothing from it.
// The error is one line with the path, the cause and the remedy.
absl::StatusOr<Model> LoadModel(const std::string& path);

// Saves `model` in its own format. The file appears whole or not at all, and
// the same model gives the same bytes.
absl::Status SaveModel(const Model& model, const std::string& path);

}  // namespace graft

#endif  // GRAFT_MODEL_MODEL_FILE_H_
