// Results for a trace that cost neither the time nor the memory of real ones.

#ifndef GRAFT_RUNTIME_TUNED_TRACING_STAND_INS_H_
#define GRAFT_RUNTIME_TUNED_TRACING_STAND_INS_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graft/model/source.h"
#include "graft/runtime/tuned/tracing/call.h"

namespace graft::tuned {

// Not thread-safe.
class StandIns {
 public:
  using Run = absl::FunctionRef<absl::StatusOr<Stack>(const Stack& operands)>;

  // Zeros with a storage of their own, which must not be written. They all lie
  // in the same pages, and must not outlive this object.
  at::Tensor Zeros(at::IntArrayRef sizes, at::IntArrayRef strides,
                   at::ScalarType dtype);
  at::Tensor Zeros(const Dims& sizes, const AxisOrder& order,
                   at::ScalarType dtype);
  at::Tensor Like(const at::Tensor& tensor) {
    return Zeros(tensor.sizes(), tensor.strides(), tensor.scalar_type());
  }
  // Zeros that LibTorch may write. Large ones take no memory until it does.
  static at::Tensor WritableLike(const at::Tensor& tensor);

  // The results of a call, which `run` makes on LibTorch. With a `forecast` of
  // their sizes, that is done once for all the calls of one `kind` whose
  // operands are alike: in dtypes, orders of axes, and the values of all but
  // tensors. The others get zeros that are laid out the same way.
  absl::StatusOr<Stack> Results(int kind, const Stack& operands,
                                const Forecast& forecast, Run run);

 private:
  struct Layout {
    at::ScalarType dtype;
    AxisOrder order;
  };
  using Key = absl::InlinedVector<int64_t, 16>;

  Stack Shrunk(const Stack& operands);

  // The largest is last. The others may still have stand-ins.
  std::vector<at::Tensor> pages_;
  absl::flat_hash_map<Key, absl::InlinedVector<Layout, 1>> layouts_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TRACING_STAND_INS_H_
