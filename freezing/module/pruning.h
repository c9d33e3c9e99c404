#ifndef GRAFT_FREEZING_MODULE_PRUNING_H_
#define GRAFT_FREEZING_MODULE_PRUNING_H_

#include <vector>

#include "absl/types/span.h"
#include "graft/freezing/module/attribute_inlining.h"
#include "graft/freezing/module/state_usage.h"

namespace graft {

// What a frozen module has besides the attributes that its graphs name.
struct Survivors {
  // Kept with their declared types, for the holder to assign.
  std::vector<Slot> assignable = {};
  // Kept because they lead to something that is.
  std::vector<Slot> paths = {};
  // Kept with all their attributes and methods.
  std::vector<ScriptObject> whole = {};
  std::vector<HoistedTensor> hoisted = {};
};

// A module like `root` whose methods are `entries`, without the attributes that
// nothing needs. Modules that shared a class still do, so each of them has the
// attributes that any of them needs. Takes over the graphs of `entries`.
ScriptObject Prune(const ScriptObject& root,
                   absl::Span<const EntryPoint> entries,
                   const Survivors& survivors);

}  // namespace graft

#endif  // GRAFT_FREEZING_MODULE_PRUNING_H_
