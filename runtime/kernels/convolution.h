#ifndef GRAFT_RUNTIME_KERNELS_CONVOLUTION_H_
#define GRAFT_RUNTIME_KERNELS_CONVOLUTION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/types/span.h"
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
  Arithmetic arithmetic() const {
    return integers != nullptr ? Arithmetic::kInt8
           : bfloat16          ? Arithmetic::kBfloat16
                               : Arithmetic::kFloat;
  }

  // Contiguous [out_channels, in_channels / groups, height, width]. Set one.
  const float* floats = nullptr;
  const int8_t* integers = nullptr;  // With zero points of 0.
  const float* scales = nullptr;     // Of `integers`, per output channel.
  const float* bias = nullptr;       // Optional.
  // Whether `floats`, and the input, are rounded to bfloat16 for the products.
  bool bfloat16 = false;
  // A 16-bit float type that holds `floats` exactly, if there is one. The
  // direct algorithm then keeps them in it.
  Element exact_in = Element::kFloat;
};

enum class Algorithm : uint8_t {
  kDirect,     // Any filter, one group after another.
  kDepthwise,  // One group per channel, in and out.
  // F(2x2, 3x3) and F(4x4, 3x3), for 3x3 filters with one group and neither
  // stride nor dilation. They need 2.25 and 4 times fewer multiplications. On
  // floats they round more; on integers they are exact.
  kWinograd2,
  kWinograd4,
  kGroupedWeights,  // See grouped_weights.h.
};

// "direct", "depthwise", "winograd_2x2", "winograd_4x4" or "grouped".
std::string_view AlgorithmName(Algorithm algorithm);

// Whether `algorithm` can compute `filter`. bfloat16 needs the processor's dot
// products, and pairs of channels for F(2x2); F(4x4) would ruin it.
bool Supports(Algorithm algorithm, const Filter& filter,
              Arithmetic arithmetic = Arithmetic::kFloat);

class Convolution;

// A layer with the arguments of its Run().
struct BoundLayer {
  const Convolution* layer = nullptr;
  Images input = {};
  Epilogue epilogue = {};
};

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
  // Float weights need float32 or bfloat16 input. With integer weights, such
  // input is first quantized by `input.quantization`, and sums are exact: none
  // saturates. Only a processor with bfloat16 dot products writes bfloat16.
  //
  // Like every kernel here, it uses the caller's OpenMP threads, gives the same
  // bytes for any number of them, may be called from several threads at once,
  // and allocates only to grow each thread's scratch memory.
  virtual void Run(const Images& input, const Epilogue& epilogue) const = 0;

  // Runs `layers`, which start with this one and have one input, if they are
  // alike enough to share the work on that.
  virtual bool RunWithOthers(absl::Span<const BoundLayer> /*layers*/) const {
    return false;
  }

  virtual Algorithm algorithm() const = 0;
  virtual size_t packed_bytes() const = 0;
};

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_CONVOLUTION_H_
