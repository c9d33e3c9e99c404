#ifndef GRAFT_MODEL_VALUE_COPIER_H_
#define GRAFT_MODEL_VALUE_COPIER_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace graft {

// New memory with the bytes of `storage`, which is on the CPU.
c10::Storage CopyStorage(const c10::Storage& storage);

// Copies values such that the copies alias one another as the originals do.
// Containers are always copied, and tensors only if their memory was marked.
// May throw, as LibTorch does.
class ValueCopier {
 public:
  using StorageCopier = c10::Storage (*)(const c10::Storage&);

  // `copy` is given each marked storage on the CPU, once.
  explicit ValueCopier(StorageCopier copy = CopyStorage)
      : copy_storage_(copy) {}

  void MarkAllOf(const c10::IValue& value);
  c10::IValue Copy(const c10::IValue& value);

 private:
  c10::IValue CopyLeaf(const c10::IValue& leaf);

  StorageCopier copy_storage_;
  absl::flat_hash_set<const void*> marked_;
  absl::flat_hash_map<const void*, c10::Storage> storages_;
  c10::IValue::HashIdentityIValueMap copies_;
};

}  // namespace graft

#endif  // GRAFT_MODEL_VALUE_COPIER_H_
