#ifndef GRAFT_MODEL_TORCHSCRIPT_SCRIPT_ARCHIVE_H_
#define GRAFT_MODEL_TORCHSCRIPT_SCRIPT_ARCHIVE_H_

#include <string>

#include "absl/status/status.h"
#include "graft/model/torchscript/jit.h"

namespace graft {

// Saves `module` atomically, as torch.jit.save does, but without the Python
// source and the folders that its debug records name. May throw.
absl::Status SaveArchive(const jit::Module& module,
                         const jit::ExtraFilesMap& extra_files,
                         const std::string& path);

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_SCRIPT_ARCHIVE_H_
