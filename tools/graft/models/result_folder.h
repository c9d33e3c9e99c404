#ifndef GRAFT_TOOLS_GRAFT_MODELS_RESULT_FOLDER_H_
#define GRAFT_TOOLS_GRAFT_MODELS_RESULT_FOLDER_H_

#include <cstddef>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "graft/model/dataset.h"
#include "graft/tools/graft/models/model_call.h"

namespace graft::cli {

// A file for each call of a stream, with the stem of its inputs. None appears
// before Commit().
class ResultFolder {
 public:
  explicit ResultFolder(std::string path) : path_(std::move(path)) {}
  ResultFolder(const ResultFolder&) = delete;
  ResultFolder& operator=(const ResultFolder&) = delete;
  ~ResultFolder();

  // Fails if a result would replace another, the model, or any of the inputs.
  absl::Status Prepare(const ModelCall& call, const Dataset& calls);
  // Where to write the results of a call.
  std::string StagedPath(size_t call) const;
  absl::Status Commit();

 private:
  const std::filesystem::path path_;
  std::filesystem::path staging_;
  std::vector<std::filesystem::path> destinations_;
};

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_MODELS_RESULT_FOLDER_H_
