// Inlining and freezing lose the modules that calls came from, and with them
// what the file shows of their mode. The train/eval switch finds it in the
// calls' metadata instead; see rewriter/mode_operators.h.

#ifndef GRAFT_MODEL_TORCHSCRIPT_MODE_NOTES_H_
#define GRAFT_MODEL_TORCHSCRIPT_MODE_NOTES_H_

#include <string>

#include "absl/container/flat_hash_map.h"
#include "graft/ir/node.h"
#include "graft/model/torchscript/jit.h"
#include "graft/model/torchscript/module_state.h"

namespace graft {

class ModeNotes {
 public:
  explicit ModeNotes(const ScriptObject& root) : root_(root) {}

  // Adds them to `call`, which was read from `origin` in the module at `path`,
  // if it has a mode, draws random numbers or writes.
  void Add(const jit::Node& origin, const std::string& path, Node& call);

 private:
  // Null if freezing has removed it.
  ScriptObject ModuleAt(const std::string& path);
  absl::string_view SavedMode(const jit::Node& origin,
                              const ScriptObject& module);
  bool NoTraceMakes(const c10::ClassType& type);

  const ScriptObject& root_;
  AttributeReader reader_;
  absl::flat_hash_map<const c10::ClassType*, bool> scripted_;
};

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_MODE_NOTES_H_
