#ifndef GRAFT_RUNTIME_KERNELS_CONVOLUTION_H_
#define GRAFT_RUNTIME_KERNELS_CONVOLUTION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "graft/runtime/kernels/operands.h"

namespace graft::kernels {

// A 2-D convolution, apart from its weights and the size of its input. With the
// default slides it is a linear layer.
struct Filter {
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  int64_t groups = 1;
  Slide vertical = {};
  Slide horizontal = {};
};

// Read only while a Convolution is being created.
struct Weights {
  // Contiguous [out_channels, in_channels / groups, height, width]. Set one.
  const float* floats = nullptr;
  const int8_t* integers = nullptr;  // With zero points of 0.
  const float* scales = nullptr;     // Of `integers`, per output channel.
  const float* bias = nullptr;       // Optional.
};

enum class Algorithm : uint8_t {
  kDirect,     // Any filter with one group.
  kDepthwise,  // One group per channel, in and out.
  // F(2x2, 3x3) and F(4x4, 3x3), for 3x3 filters with one group and neither
  // stride nor dilation. They need 2.25 and 4 times fewer multiplications. On
  // floats they round more; on integers they are exact.
  kWinograd2,
  kWinograd4,
};

// "direct", "depthwise", "winograd_2x2" or "winograd_4x4".
std::string_view AlgorithmName(Algorithm algorithm);

// Whether `algorithm` can compute `filter`.
bool Supports(Algorithm algorithm, const Filter& filter);

// The algorithm that a cost model expects to be fastest for inputs of the size
// of `input`, whose data is not read. kDirect or kDepthwise must support it.
Algorithm ChooseAlgorithm(const Filter& filter, const Images& input, bool int8,
                          bool allow_winograd);

// A convolution or linear layer with packed weights, for inputs of any size.
//
//   auto linear = Convolution::Create({.in_channels = 768, .out_channels = 64},
//                                     {.floats = weight, .bias = bias},
//                                     Algorithm::kDirect);
//   linear->Run(Images::OfRows({x, 768}, rows), {.output = {y, 64}});
class Convolution {
 public:
  // Null if `algorithm` does not support `filter`, or if integer weights are so
  // many and so large that even a direct sum could overflow. Where only
  // Winograd's sums could, it takes the next smaller algorithm, and for float
  // weights that are not finite, the direct one.
  static std::unique_ptr<Convolution> Create(const Filter& filter,
                                             const Weights& weights,
                                             Algorithm algorithm);

  virtual ~Convolution() = default;

  // Writes one row for each output pixel, in the order batch, height, width.
  // The output must not overlap the input, nor be empty.
  //
  // Float weights need float input. With integer weights, float input is first
  // quantized by `input.quantization`, and sums are exact: none saturates.
  //
  // Like every kernel here, it uses the caller's OpenMP threads, gives the same
  // bytes for any number of them, may be called from several threads at once,
  // and allocates only to grow each thread's scratch memory.
  virtual void Run(const Images& input, const Epilogue& epilogue) const = 0;

  virtual Algorithm algorithm() const = 0;
  virtual size_t packed_bytes() const = 0;
};

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_CONVOLUTION_H_
