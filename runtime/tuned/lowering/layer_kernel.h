// Which kernel computes a layer.

#ifndef GRAFT_RUNTIME_TUNED_LOWERING_LAYER_KERNEL_H_
#define GRAFT_RUNTIME_TUNED_LOWERING_LAYER_KERNEL_H_

#include <memory>
#include <optional>

#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/lowering/weight_cache.h"
#include "graft/runtime/tuned/options.h"
#include "graft/runtime/tuned/simd/format.h"

namespace graft::tuned {

// `layer` as graft's own kernels see it, if one of them computes it.
std::optional<kernels::Filter> FilterOf(const Layer& layer);
bool IsDepthwise(const Layer& layer);

// The source of such a layer, without its data. Only for a linear layer must
// its rows be evenly spaced.
kernels::Images ImagesOf(const Layer& layer, const Format& source);

// Whether bfloat16 products would make `layer` faster on this processor.
bool GainsByBfloat16(const Layer& layer, const Operand& source,
                     bool allow_winograd);

// Whether oneDNN should be tried before graft's own kernels: for the layers
// that are deep enough to fill the tiles of AMX.
bool PrefersOneDnn(const Layer& layer, kernels::Arithmetic arithmetic);

// The best of graft's own kernels for a layer that has a FilterOf(). Null if
// its integer sums could overflow.
std::shared_ptr<const kernels::Convolution> OwnKernel(
    const Layer& layer, const kernels::Images& source,
    kernels::Arithmetic arithmetic, const EngineOptions& options,
    WeightCache& cache);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_LOWERING_LAYER_KERNEL_H_
