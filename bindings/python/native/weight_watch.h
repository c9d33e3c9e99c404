#ifndef GRAFT_BINDINGS_PYTHON_NATIVE_WEIGHT_WATCH_H_
#define GRAFT_BINDINGS_PYTHON_NATIVE_WEIGHT_WATCH_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>

namespace graft::python {

// Tells whether a weight that its owner keeps using still is what it was. A
// tensor's version would miss a write through `.data` or `.numpy()`, and any to
// an inference tensor. This sees whatever asks LibTorch for a pointer to write
// through, and then compares checksums. Needs the GIL, which is its lock.
class WeightWatch {
 public:
  // `weight` must be dense, and on the CPU.
  explicit WeightWatch(const at::Tensor& weight);

  // True if `weight` is in the same memory, and that holds the same bytes.
  bool IsUnchanged(const at::Tensor& weight) const;

  // The same memory, behind a storage of its own, so that reading it in any way
  // never looks like a write.
  static at::Tensor Unwatched(const at::Tensor& weight);

 private:
  class Storage;

  std::shared_ptr<Storage> storage_;
  const void* data_;
  uint32_t checksum_;
};

}  // namespace graft::python

#endif  // GRAFT_BINDINGS_PYTHON_NATIVE_WEIGHT_WATCH_H_
