#ifndef GRAFT_MODEL_TORCHSCRIPT_STORAGE_H_
#define GRAFT_MODEL_TORCHSCRIPT_STORAGE_H_

#include <cstdint>

namespace graft {

// What something made from a module has in common with that module. Its modules
// are always its own, so assigning an attribute never reaches the other.
enum class Storage : uint8_t {
  // Nothing that either can write. Tensors that aliased one another still do.
  kCopy,
  // Tensors, lists, dictionaries and plain objects, as with torch.jit.freeze: a
  // write into one of them shows on both sides.
  kShare,
};

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_STORAGE_H_
