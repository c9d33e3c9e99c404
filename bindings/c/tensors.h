// Between DLPack's tensors and graft's values.

#ifndef GRAFT_BINDINGS_C_TENSORS_H_
#define GRAFT_BINDINGS_C_TENSORS_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graft/bindings/c/graft.h"
#include "graft/model/model.h"

struct GraftTensors {
  std::vector<at::Tensor> owners;  // Undefined for None.
  std::vector<DLTensor> views;
};

namespace graft::c {

using Tensors = absl::StatusOr<std::unique_ptr<GraftTensors>>;

// Copies of the caller's tensors.
absl::StatusOr<Values> Copy(const DLTensor* tensors, size_t count);

// The leaves of `values`, in memory that nothing else has.
Tensors HandOver(Values values);

// Calls `run` on the caller's own memory. Whatever still refers to that
// afterwards, such as a model's state, refers to a copy.
Tensors RunBorrowing(const DLTensor* inputs, size_t count,
                     absl::FunctionRef<absl::StatusOr<Values>(Values)> run);

}  // namespace graft::c

#endif  // GRAFT_BINDINGS_C_TENSORS_H_
