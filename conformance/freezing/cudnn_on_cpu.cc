// CPU kernels with the meaning of cuDNN's fused operators, so that a graph for
// CUDA can be checked without a GPU. They are as strict about their arguments.

#include <ATen/core/Tensor.h>
#include <ATen/ops/convolution.h>
#include <torch/library.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace graft::conformance {
namespace {

at::Tensor Convolve(const at::Tensor& input, const at::Tensor& weight,
                    const std::optional<at::Tensor>& bias,
                    at::IntArrayRef stride, at::IntArrayRef padding,
                    at::IntArrayRef dilation, int64_t groups) {
  TORCH_CHECK(weight.dim() >= 4 && input.dim() == weight.dim(),
              "cuDNN needs a batch of images or volumes");
  return at::convolution(input, weight, bias, stride, padding, dilation,
                         /*transposed=*/false,
                         std::vector<int64_t>(stride.size()), groups);
}

at::Tensor ConvolutionRelu(const at::Tensor& input, const at::Tensor& weight,
                           const std::optional<at::Tensor>& bias,
                           at::IntArrayRef stride, at::IntArrayRef padding,
                           at::IntArrayRef dilation, int64_t groups) {
  return Convolve(input, weight, bias, stride, padding, dilation, groups)
      .relu();
}

at::Tensor ConvolutionAddRelu(const at::Tensor& input, const at::Tensor& weight,
                              const at::Tensor& z,
                              const std::optional<at::Scalar>& alpha,
                              const std::optional<at::Tensor>& bias,
                              at::IntArrayRef stride, at::IntArrayRef padding,
                              at::IntArrayRef dilation, int64_t groups) {
  const at::Tensor y =
      Convolve(input, weight, bias, stride, padding, dilation, groups);
  TORCH_CHECK(z.sizes() == y.sizes() && z.dtype() == y.dtype(),
              "cuDNN neither broadcasts nor promotes");
  return y.add(z, alpha.value_or(1)).relu();
}

TORCH_LIBRARY_IMPL(aten, CPU, library) {
  library.impl("cudnn_convolution_relu", ConvolutionRelu);
  library.impl("cudnn_convolution_add_relu", ConvolutionAddRelu);
}

}  // namespace
}  // namespace graft::conformance
