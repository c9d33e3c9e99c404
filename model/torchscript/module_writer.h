#ifndef GRAFT_MODEL_TORCHSCRIPT_MODULE_WRITER_H_
#define GRAFT_MODEL_TORCHSCRIPT_MODULE_WRITER_H_

#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/model/torchscript/jit.h"
#include "graft/model/torchscript/storage.h"
#include "graft/model/torchscript/type_table.h"

namespace graft {

// A module like `original`, which `model` was read from, with the methods and
// the state that `model` has now. May throw.
absl::StatusOr<ScriptObject> WriteModule(const Model& model,
                                         const ScriptObject& original,
                                         const TypeTable& types,
                                         Storage storage);

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_MODULE_WRITER_H_
