// Tells files apart by content, those that people mistake for a model too.

#ifndef GRAFT_MODEL_TENSORS_FILE_KIND_H_
#define GRAFT_MODEL_TENSORS_FILE_KIND_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/model/io/bytes.h"

namespace graft {

enum class FileKind : uint8_t {
  // Models.
  kExported,
  kTorchScript,
  // Tensors.
  kSafetensors,
  kNpy,
  kNpz,
  kSavedTensors,  // By torch.save, as are the next three.
  kSavedDict,
  // Neither.
  kSavedModule,
  kSavedProgram,
  kBarePickle,
  kAotInductor,
  kExecuTorch,
  kOnnx,
  kGguf,
  kLfsPointer,
  kWebPage,
  kCompressed,
  kOtherZip,
  kEmpty,
  kUnknown,
};

// Fails for a zip file that is damaged or beyond the limits.
absl::StatusOr<FileKind> IdentifyFile(const Bytes& file);

bool HoldsTensors(FileKind kind);

// Opening TorchScript runs its code, so this fails if `path` ends as the name
// of a file does whose opening runs none.
absl::Status CheckNameOfTorchScript(absl::string_view path);

// Errors that say what the file is, and how to make the one that was wanted.
absl::Status NotAModel(FileKind kind);
absl::Status NotTensors(FileKind kind);

}  // namespace graft

#endif  // GRAFT_MODEL_TENSORS_FILE_KIND_H_
