#ifndef GRAFT_MODEL_TORCHSCRIPT_TYPE_TABLE_H_
#define GRAFT_MODEL_TORCHSCRIPT_TYPE_TABLE_H_

#include <string>

#include "absl/container/flat_hash_map.h"
#include "graft/ir/type.h"
#include "graft/model/torchscript/jit.h"

namespace graft {

// The TorchScript types of one model, by the annotation that its graphs have
// for each.
class TypeTable {
 public:
  // Records `type`, unless a Type::Kind says it all.
  Type Describe(const c10::TypePtr& type);
  // The reverse; null if `type` says too little.
  c10::TypePtr Find(const Type& type) const;

  // The same for any type, by annotation alone.
  std::string Annotate(const c10::TypePtr& type);
  c10::TypePtr Find(const std::string& annotation) const;

 private:
  absl::flat_hash_map<std::string, c10::TypePtr> types_;
};

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_TYPE_TABLE_H_
