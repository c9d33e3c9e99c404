// The kernels that come from oneDNN.

#ifndef GRAFT_RUNTIME_TUNED_LOWERING_ONEDNN_H_
#define GRAFT_RUNTIME_TUNED_LOWERING_ONEDNN_H_

#include <cstddef>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/lowering/weight_cache.h"
#include "graft/runtime/tuned/simd/format.h"

namespace graft::tuned {

struct OneDnnKernel {
  std::string implementation;  // As oneDNN names it.
  size_t scratch_bytes = 0;
  // Thread-safe.
  std::function<void(void* source, void* output, void* scratch)> run;
};

// True if this processor has AMX, which graft's own kernels do not use.
bool HasMatrixUnit();

// False if oneDNN, on this processor, might saturate on `source` and these
// weights. Without VNNI it sums pairs of products in 16 bits.
bool IsExactOnIntegers(const Layer& layer, const Format& source);

// The sums of a layer's products, without its scales and bias: int32 if the
// source has integers, and float32 otherwise. `source` and `output` are dense
// and channels-last, with a batch axis; a linear layer's are [1, features,
// rows]. Fails where oneDNN has no kernel but its slow reference.
absl::StatusOr<OneDnnKernel> OneDnnLayer(const Layer& layer,
                                         const Format& source,
                                         const Geometry& output,
                                         WeightCache& cache);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_LOWERING_ONEDNN_H_
