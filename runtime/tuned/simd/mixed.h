#ifndef GRAFT_RUNTIME_TUNED_SIMD_MIXED_H_
#define GRAFT_RUNTIME_TUNED_SIMD_MIXED_H_

#include <cstdint>
#include <vector>

#include "graft/runtime/tuned/dataflow/geometry.h"

namespace graft::tuned {

// One elementwise formula on operands of several types: the arithmetic of masks
// and positions.
class MixedKernel {
 public:
  enum class Number : uint8_t { kBool, kUint8, kInt32, kInt64, kFloat };
  enum class Formula : uint8_t {
    kConvert,
    kAdd,  // Integers wrap around.
    kSubtract,
    kMultiply,
    kMinimum,  // Of integers.
    kMaximum,
    kEqual,
    kUnequal,
    kLess,
    kLessOrEqual,
    kAnd,  // Of whether the operands are other than zero.
    kOr,
    kSelect,  // The second where the first is other than zero; else the third.
  };

  // `geometries`, of equal sizes, and `types` are those of the output and then
  // of the inputs. It computes in float if one of them is float, and else in
  // int64. A float never becomes an integer, other than a bool.
  MixedKernel(Formula formula, std::vector<Geometry> geometries,
              std::vector<Number> types);

  void Run(void* const* inputs, void* output) const;

 private:
  Formula formula_;
  std::vector<Geometry> geometries_;
  std::vector<Number> types_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_SIMD_MIXED_H_
