#ifndef GRAFT_RUNTIME_TUNED_TRACING_STORAGES_H_
#define GRAFT_RUNTIME_TUNED_TRACING_STORAGES_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"

namespace graft::tuned {

// Knows which array each tensor of a trace stands for. Tensors are told apart
// by their storage, so views and aliases need no rules of their own.
class Storages {
 public:
  enum class Origin : uint8_t {
    kModel,     // A constant. So is any storage that was never added.
    kShapes,    // Computed while tracing, from constants and shapes alone.
    kInput,     // Given to the program.
    kComputed,  // Made by the program. While tracing, its elements are fake.
  };

  // There is room for about `expected` storages from the start.
  Storages(Dataflow& dataflow, size_t expected);

  Dataflow& dataflow() const { return dataflow_; }

  Origin OriginOf(const at::Tensor& tensor) const;
  bool IsStatic(const at::Tensor& tensor) const {
    return OriginOf(tensor) <= Origin::kShapes;
  }
  // False for a view that reinterprets its storage as another dtype.
  bool KeepsDtype(const at::Tensor& tensor) const;

  // `stand_in` has a storage of its own, since inputs that alias on this call
  // may not on the next.
  void AddInput(const at::Tensor& stand_in, int index);
  // The input that `tensor` is a view of has been written. Returns the array of
  // what it now holds.
  int Rewrite(const at::Tensor& tensor);
  void AddStatic(const at::Tensor& tensor);
  // From now on, the storage of `tensor` holds a new array, laid out as
  // `geometry`. Returns the array.
  int Define(const at::Tensor& tensor, Geometry geometry);

  Operand OperandOf(const at::Tensor& tensor);
  // True if `tensor`, which is computed, shows each element of its storage
  // once.
  bool CoversStorage(const at::Tensor& tensor) const;

  // True if the program could write `tensor`, which is a view of an input.
  bool IsWritableInput(const at::Tensor& tensor) const;

  // The program will read `tensor`, so if it is static it must stay as it is.
  void Pin(const at::Tensor& tensor);
  // True if `tensor` was computed while tracing, and may be written likewise.
  bool IsWritableStatic(const at::Tensor& tensor) const;

  // Notes what each storage holds now, and goes back to that. No write to a
  // static tensor can be undone, so Save() pins them all.
  void Save();
  void Restore();

 private:
  struct Entry {
    // Keeps the address from being reused, but not the memory.
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    Origin origin;
    at::ScalarType dtype;
    int array;
    bool pinned = false;
  };

  const Entry* Find(const at::Tensor& tensor) const;
  void Set(const at::Tensor& tensor, Origin origin, int array);

  Dataflow& dataflow_;
  std::vector<Entry> entries_;
  size_t saved_entries_ = 0;
  // The positions and earlier arrays of the entries written since Save().
  std::vector<std::pair<size_t, int>> overwritten_;
  absl::flat_hash_map<const c10::StorageImpl*, size_t> positions_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TRACING_STORAGES_H_
