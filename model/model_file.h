#ifndef GRAFT_MODEL_MODEL_FILE_H_
#define GRAFT_MODEL_MODEL_FILE_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/model/model.h"

namespace graft {

struct LoadOptions {
  // Map an archive's weights from the file itself. That saves a copy, and
  // processes share the memory. The file must then not be rewritten in place,
  // as `cp` does, while the model or any of its tensors lives.
  bool map_file = false;
};

// Opens a torch.export archive or a TorchScript file, told apart by content.
// Opening an archive runs nothing from it. Opening TorchScript does, so it is
// refused under a name that promises otherwise, such as "model.pt2". The model
// does not depend on the file afterwards. The error is one line with the path,
// the cause and the remedy.
absl::StatusOr<Model> LoadModel(const std::string& path,
                                const LoadOptions& options = {});

// Saves `model` in its own format. The file appears whole or not at all, and
// the same model gives the same bytes.
absl::Status SaveModel(const Model& model, const std::string& path);

}  // namespace graft

#endif  // GRAFT_MODEL_MODEL_FILE_H_
