#include "graft/runtime/tuned/lowering/layer_kernel.h"

#include <ATen/ops/tensor.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/runtime/kernels/cost_model.h"
#include "graft/runtime/kernels/dot_products.h"
#include "graft/runtime/kernels/grouped_weights.h"
#include "graft/runtime/tuned/lowering/onednn.h"

namespace graft::tuned {
namespace {

using kernels::Algorithm;
using kernels::Arithmetic;
using kernels::Convolution;

// The shortest of a few runs on zeros.
std::chrono::nanoseconds TimeOf(const Convolution& convolution,
                                const kernels::Filter& filter,
                                kernels::Images images) {
  constexpr int kRuns = 4;
  images.channel_stride = 1;
  images.pixel_stride = filter.in_channels;
  images.row_stride = images.width * images.pixel_stride;
  images.batch_stride = images.height * images.row_stride;
  const std::vector<float> input(images.batch * images.batch_stride);
  std::vector<float> output(images.batch * filter.out_channels *
                            filter.vertical.OutputSize(images.height) *
                            filter.horizontal.OutputSize(images.width));
  images.data = input.data();
  auto shortest = std::chrono::nanoseconds::max();
  for (int run = 0; run < kRuns; ++run) {
    const auto start = std::chrono::steady_clock::now();
    convolution.Run(images, {.output = {output.data(), filter.out_channels}});
    shortest = std::min(shortest, std::chrono::steady_clock::now() - start);
  }
  return shortest;
}

// The narrowest floats that are known to hold the weights of `layer`.
kernels::Element ExactElement(const Layer& layer) {
  const at::ScalarType dtype = layer.weight.values.scalar_type();
  if (!IsHalf(dtype) || layer.weight.scales.defined() ||
      !layer.factors.empty()) {
    return kernels::Element::kFloat;
  }
  return dtype == at::kHalf ? kernels::Element::kFloat16
                            : kernels::Element::kBfloat16;
}

std::shared_ptr<const Convolution> PackGrouped(const Layer& layer,
                                               WeightCache& cache) {
  return cache.Get<Convolution>(
      layer, absl::StrCat("grouped:", layer.block_size), [&] {
        const EncodedWeight& weight = layer.weight;
        GroupedRows rows;
        const std::shared_ptr<const Convolution> packed =
            kernels::PackGroupedWeights(
                {.in_channels = weight.columns,
                 .out_channels = layer.out_channels(),
                 .group_size = weight.encoding.group_size,
                 .four_bits = weight.values.dim() == 3,
                 .half_scales = weight.scales.scalar_type() == at::kHalf &&
                                layer.factors.empty(),
                 .block_size = layer.block_size,
                 .bias = layer.bias.data()},
                [&](kernels::Range channels) -> kernels::GroupedWeights::Rows {
                  rows = weight.Rows(channels.begin, channels.end);
                  if (!layer.factors.empty()) {
                    rows.scales = rows.scales.mul(
                        at::tensor(
                            at::ArrayRef(layer.factors.data() + channels.begin,
                                         channels.size()))
                            .unsqueeze(1));
                  }
                  return {rows.values.const_data_ptr<int8_t>(),
                          rows.scales.const_data_ptr<float>()};
                });
        return WeightCache::Packed{packed, packed->packed_bytes()};
      });
}

std::shared_ptr<const Convolution> Pack(const Layer& layer,
                                        const kernels::Filter& filter,
                                        Algorithm algorithm,
                                        Arithmetic arithmetic,
                                        WeightCache& cache) {
  const std::string variant = absl::StrCat(kernels::AlgorithmName(algorithm),
                                           ":", static_cast<int>(arithmetic));
  return cache.Get<Convolution>(layer, variant, [&] {
    kernels::Weights weights{.bias = layer.bias.data(),
                             .bfloat16 = arithmetic == Arithmetic::kBfloat16,
                             .exact_in = ExactElement(layer)};
    const bool int8 = arithmetic == Arithmetic::kInt8;
    const at::Tensor values =
        int8 ? layer.weight.values.contiguous() : FloatWeights(layer);
    std::vector<float> scales;
    if (int8) {
      scales = IntegerScales(layer);
      weights.integers = values.const_data_ptr<int8_t>();
      weights.scales = scales.data();
    } else {
      weights.floats = values.const_data_ptr<float>();
    }
    const std::shared_ptr<const Convolution> packed =
        Convolution::Create(filter, weights, algorithm);
    return WeightCache::Packed{packed, packed ? packed->packed_bytes() : 0};
  });
}

}  // namespace

std::optional<kernels::Filter> FilterOf(const Layer& layer) {
  const size_t axes = layer.slides.size();
  if (layer.transposed || axes > 2) return std::nullopt;
  const kernels::Filter filter{
      .in_channels = layer.weight.is_grouped()
                         ? layer.weight.columns
                         : layer.weight.values.size(1) * layer.groups,
      .out_channels = layer.out_channels(),
      .groups = layer.groups,
      .vertical = axes == 2 ? layer.slides.front() : kernels::Slide(),
      .horizontal = axes > 0 ? layer.slides.back() : kernels::Slide()};
  // oneDNN does other groups better, but compiles a kernel for each length.
  constexpr int64_t kLeastGroupWidth = 16;
  if (layer.groups > 1 && !kernels::Supports(Algorithm::kDepthwise, filter) &&
      (axes > 1 || filter.out_channels < kLeastGroupWidth * layer.groups)) {
    return std::nullopt;
  }
  return filter;
}

bool IsDepthwise(const Layer& layer) {
  const std::optional<kernels::Filter> filter = FilterOf(layer);
  return layer.groups > 1 && filter &&
         kernels::Supports(Algorithm::kDepthwise, *filter);
}

kernels::Images ImagesOf(const Layer& layer, const Format& source) {
  const Geometry& geometry = source.geometry;
  const int64_t axis = layer.channel_axis(geometry.rank());
  const int64_t channels = geometry.sizes[axis];
  if (layer.slides.empty()) {
    return kernels::Images::OfRows(
        {.stride = geometry.RowStride(axis).value_or(0),
         .element = source.element,
         .quantization = source.quantization},
        geometry.count() / channels);
  }
  kernels::Images images{
      .width = geometry.sizes.back(),
      .pixel_stride = geometry.strides.back(),
      .channel_stride = channels > 1 ? geometry.strides[axis] : 1,
      .element = source.element,
      .quantization = source.quantization};
  if (layer.slides.size() == 2) {
    images.height = geometry.sizes[axis + 1];
    images.row_stride = geometry.strides[axis + 1];
  }
  if (axis > 0) {
    images.batch = geometry.sizes.front();
    images.batch_stride = geometry.strides.front();
  }
  return images;
}

bool GainsByBfloat16(const Layer& layer, const Operand& source,
                     bool allow_winograd) {
  // What the model has quantized keeps the arithmetic that it asks for.
  if (source.quantization || layer.dynamic_range || layer.weight.is_grouped()) {
    return false;
  }
  if (PrefersOneDnn(layer, Arithmetic::kBfloat16)) return !layer.gate_input;
  const std::optional<kernels::Filter> filter = FilterOf(layer);
  if (!filter) return kernels::AvailableDotProducts().bfloat16;
  return kernels::IsFasterInBfloat16(
      *filter, ImagesOf(layer, {.geometry = source.geometry}), allow_winograd);
}

bool PrefersOneDnn(const Layer& layer, Arithmetic arithmetic) {
  constexpr int64_t kLeastDepth = 128;
  const at::Tensor& weights = layer.weight.values;
  return arithmetic != Arithmetic::kFloat && HasMatrixUnit() &&
         weights.numel() >= kLeastDepth * weights.size(0);
}

std::shared_ptr<const Convolution> OwnKernel(const Layer& layer,
                                             const kernels::Images& source,
                                             Arithmetic arithmetic,
                                             const EngineOptions& options,
                                             WeightCache& cache) {
  if (layer.weight.is_grouped()) return PackGrouped(layer, cache);
  const kernels::Filter filter = *FilterOf(layer);
  const auto pack = [&](Algorithm algorithm) {
    return Pack(layer, filter, algorithm, arithmetic, cache);
  };
  // On integers Winograd is exact, so there is no reason to do without it.
  const bool winograd = options.winograd || arithmetic == Arithmetic::kInt8;
  kernels::Images whole = source;
  whole.batch = std::max(source.batch, layer.whole_batch);
  if (!options.measure || !winograd ||
      !kernels::Supports(Algorithm::kWinograd2, filter, arithmetic)) {
    return pack(kernels::ChooseAlgorithm(filter, whole, arithmetic, winograd));
  }
  std::shared_ptr<const Convolution> best;
  auto shortest = std::chrono::nanoseconds::max();
  for (const Algorithm algorithm :
       {Algorithm::kDirect, Algorithm::kWinograd2, Algorithm::kWinograd4}) {
    std::shared_ptr<const Convolution> packed = pack(algorithm);
    if (packed == nullptr) continue;
    const std::chrono::nanoseconds time = TimeOf(*packed, filter, source);
    if (time >= shortest) continue;
    shortest = time;
    best = std::move(packed);
  }
  return best;
}

}  // namespace graft::tuned
