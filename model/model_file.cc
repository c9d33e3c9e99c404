#include "graft/model/model_file.h"

#include <c10/util/Exception.h>

#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/pt2/pt2_file.h"
#include "graft/model/tensors/file_kind.h"
#include "graft/model/torchscript/torchscript_file.h"

namespace graft {

absl::StatusOr<Model> LoadModel(const std::string& path,
                                const LoadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Bytes file,
                        options.map_file ? MapFile(path) : SnapshotFile(path));
  const absl::StatusOr<FileKind> kind =
      CatchExceptions([&] { return IdentifyFile(file); });
  ABSL_RETURN_IF_ERROR(InContext(path, kind.status()));
  if (*kind != FileKind::kExported && *kind != FileKind::kTorchScript) {
    return InContext(path, NotAModel(*kind));
  }
  if (*kind == FileKind::kTorchScript) {
    ABSL_RETURN_IF_ERROR(InContext(path, CheckNameOfTorchScript(path)));
  }
  absl::StatusOr<Model> model =
      *kind == FileKind::kExported ? ReadPt2(file) : LoadTorchScript(path);
  ABSL_RETURN_IF_ERROR(InContext(path, model.status()));
  return model;
}

absl::Status SaveModel(const Model& model, const std::string& path) {
  if (model.source() == nullptr) return WritePt2(model, path);
  if (model.format() == Format::kTorchScript &&
      !CheckNameOfTorchScript(path).ok()) {
    TORCH_WARN(path,
               ": the model is saved as TorchScript, as it came, and "
               "graft will not open that under this name; end it in .pt");
  }
  return CatchExceptions([&] { return model.source()->Write(model, path); });
}

}  // namespace graft
