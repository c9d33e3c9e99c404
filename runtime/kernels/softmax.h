#ifndef GRAFT_RUNTIME_KERNELS_SOFTMAX_H_
#define GRAFT_RUNTIME_KERNELS_SOFTMAX_H_

#include <cstdint>

namespace graft::kernels {

// Over each row. The output may be the input.
struct Softmax {
  enum class Kind : uint8_t {
    kPlain,
    kSafe,  // A row that is all -inf gives zeros, and not NaN.
    kLogarithm,
  };

  Kind kind = Kind::kPlain;
  int64_t rows = 0;
  int64_t columns = 0;
  const float* input = nullptr;
  int64_t input_stride = 0;
  float* output = nullptr;
  int64_t output_stride = 0;
};

void ApplySoftmax(const Softmax& softmax);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_SOFTMAX_H_
