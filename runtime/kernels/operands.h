// How kernels see memory. Strides count elements, and nothing needs alignment.

#ifndef GRAFT_RUNTIME_KERNELS_OPERANDS_H_
#define GRAFT_RUNTIME_KERNELS_OPERANDS_H_

#include <array>
#include <cstdint>
#include <limits>
#include <string_view>
#include <utility>

namespace graft::kernels {

// A kernel takes kFloat16 only where it says so.
enum class Element : uint8_t { kFloat, kBfloat16, kFloat16, kUint8, kInt8 };

constexpr int64_t SizeOf(Element element) {
  return element == Element::kFloat ? 4 : element < Element::kUint8 ? 2 : 1;
}

constexpr bool IsInteger(Element element) { return SizeOf(element) == 1; }

// With this bit flipped, an 8-bit element is a uint8 that is as much greater.
constexpr int32_t TopBitOf(Element element) {
  return element == Element::kInt8 ? 128 : 0;
}

// How a layer multiplies. Its sums are float32, or exact integers.
enum class Arithmetic : uint8_t { kFloat, kBfloat16, kInt8 };

// The integer q stands for (q - zero_point) * step(), and x is stored as
// clamp(round(x * inverse()) + zero_point, min, max), with ties to even.
// The zero point and the bounds lie in the range of one 8-bit type.
struct Quantization {
  constexpr float step() const { return static_cast<float>(scale); }
  // Inverted before it is rounded, as in PyTorch, which decides the ties.
  constexpr float inverse() const { return static_cast<float>(1 / scale); }

  double scale = 1;
  int32_t zero_point = 0;
  int32_t min = 0;
  int32_t max = 255;
};

// A matrix with dense rows. In an image, a row is the channels of one pixel.
template <typename Void>
struct BasicRows {
  Void* data = nullptr;
  int64_t stride = 0;  // From one row to the next.
  Element element = Element::kFloat;
  Quantization quantization = {};  // Of 8-bit elements.
};
using InputRows = BasicRows<const void>;
using OutputRows = BasicRows<void>;

// A batch of images in any layout; channels-last is the fast one.
struct Images {
  // `count` rows of a matrix, as one image that is one pixel high.
  static Images OfRows(const InputRows& rows, int64_t count) {
    return {.data = rows.data,
            .width = count,
            .pixel_stride = rows.stride,
            .element = rows.element,
            .quantization = rows.quantization};
  }

  const void* data = nullptr;
  int64_t batch = 1;
  int64_t height = 1;
  int64_t width = 1;
  int64_t batch_stride = 0;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
  int64_t channel_stride = 1;
  Element element = Element::kFloat;
  Quantization quantization = {};
  // Optional, for float images: a contiguous [batch, channels] by which a
  // convolution first multiplies them, as squeeze-and-excite does.
  const float* factors = nullptr;
};

// How a window slides along one axis.
struct Slide {
  bool operator==(const Slide&) const = default;

  constexpr int64_t extent() const { return (size - 1) * dilation + 1; }
  constexpr int64_t OutputSize(int64_t input) const {
    return (input + pad_before + pad_after - extent()) / stride + 1;
  }

  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
};

// NaN passes through each of them. The default is the identity.
struct Activation {
  enum class Kind : uint8_t {
    kClamp,  // To [min, max]: ReLU, ReLU6, Hardtanh.
    kElu,    // With `slope` as its alpha.
    kGelu,
    kGeluTanh,
    kHardsigmoid,
    kHardswish,
    kLeakyRelu,  // With `slope`.
    kMish,
    kSigmoid,
    kSilu,
    kTanh,
  };
  static constexpr Kind kLastKind = Kind::kTanh;

  Kind kind = Kind::kClamp;
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
  float slope = 0;
};

// The activations without parameters, by their names in ATen.
inline constexpr auto kPlainActivations =
    std::to_array<std::pair<std::string_view, Activation::Kind>>({
        {"hardsigmoid", Activation::Kind::kHardsigmoid},
        {"hardswish", Activation::Kind::kHardswish},
        {"mish", Activation::Kind::kMish},
        {"sigmoid", Activation::Kind::kSigmoid},
        {"silu", Activation::Kind::kSilu},
        {"tanh", Activation::Kind::kTanh},
    });

// What becomes of a kernel's result:
// output = activation(result + residual) * gains.
struct Epilogue {
  OutputRows output = {};
  InputRows residual = {};  // Optional, and not bfloat16. It may be the output.
  Activation activation = {};
  // Optional: one for each column, and kSpareColumns more.
  const float* gains = nullptr;
};

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_OPERANDS_H_
