#include "graft/runtime/tuned/options.h"

#include "graft/runtime/kernels/dot_products.h"

namespace graft {

bool ProcessorSupports(EnginePrecision precision) {
  return precision == EnginePrecision::kFloat32 ||
         kernels::AvailableDotProducts().bfloat16;
}

}  // namespace graft
