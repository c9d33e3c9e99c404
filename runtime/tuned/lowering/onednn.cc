#include "graft/runtime/tuned/lowering/onednn.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "graft/ir/status.h"
#include "oneapi/dnnl/dnnl.hpp"

namespace graft::tuned {
namespace {

using Arguments = std::unordered_map<int, dnnl::memory>;
using DataType = dnnl::memory::data_type;
using Descriptor = dnnl::memory::desc;
using Extents = dnnl::memory::dims;

const dnnl::engine& Cpu() {
  static const absl::NoDestructor<dnnl::engine> kEngine(dnnl::engine::kind::cpu,
                                                        0);
  return *kEngine;
}

dnnl::stream& ThisThreadsStream() {
  thread_local dnnl::stream stream(Cpu());
  return stream;
}

Descriptor Describe(const Geometry& geometry, DataType type) {
  return {Extents(geometry.sizes.begin(), geometry.sizes.end()), type,
          Extents(geometry.strides.begin(), geometry.strides.end())};
}

Descriptor DescribeChannelsLast(const Format& format) {
  const Geometry& geometry = format.geometry;
  return Describe(
      Geometry::Dense(geometry.sizes, WithInnermost(geometry.rank(), 1)),
      format.is_float()                            ? DataType::f32
      : format.element == kernels::Element::kUint8 ? DataType::u8
                                                   : DataType::s8);
}

template <typename T>
dnnl::memory VectorOf(const std::vector<T>& values) {
  const dnnl::memory memory(
      {{std::ssize(values)},
       std::is_same_v<T, float> ? DataType::f32 : DataType::s32,
       dnnl::memory::format_tag::a},
      Cpu());
  std::copy(values.begin(), values.end(),
            static_cast<T*>(memory.get_data_handle()));
  return memory;
}

dnnl::primitive_attr BaseAttributes() {
  dnnl::primitive_attr attributes;
  // Scratch memory of its own would keep threads from sharing a primitive.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

absl::Status CheckIsFast(const dnnl::primitive_desc& primitive) {
  if (!primitive || absl::StartsWith(primitive.impl_info_str(), "ref")) {
    return absl::UnimplementedError("oneDNN has no fast kernel for it");
  }
  return absl::OkStatus();
}

// `owner` keeps `constants` alive.
OneDnnKernel KernelOf(const dnnl::primitive_desc& description,
                      Arguments constants, std::shared_ptr<const void> owner) {
  return {.implementation = description.impl_info_str(),
          .scratch_bytes = description.scratchpad_desc().get_size(),
          .run = [primitive = dnnl::primitive(description),
                  constants = std::move(constants), owner = std::move(owner),
                  first_type = description.src_desc(0),
                  second_type = description.weights_desc(0),
                  output_type = description.dst_desc(0),
                  scratch_type = description.scratchpad_desc()](
                     void* first, void* second, void* output, void* scratch) {
            Arguments arguments = constants;
            arguments[DNNL_ARG_SRC] = {first_type, Cpu(), first};
            arguments[DNNL_ARG_DST] = {output_type, Cpu(), output};
            if (second != nullptr) {
              arguments[DNNL_ARG_WEIGHTS] = {second_type, Cpu(), second};
            }
            if (scratch != nullptr) {
              arguments[DNNL_ARG_SCRATCHPAD] = {scratch_type, Cpu(), scratch};
            }
            primitive.execute(ThisThreadsStream(), arguments);
            ThisThreadsStream().wait();
          }};
}

// Sets up dequantization, the epilogue and requantization.
void AddIntegerArithmetic(const Layer& layer, const Format& source,
                          const Format& output, const IntegerEpilogue& epilogue,
                          dnnl::primitive_attr& attributes,
                          Arguments& constants) {
  const auto add = [&](int argument, const kernels::Quantization& meaning) {
    attributes.set_scales_mask(argument, 0);
    constants[DNNL_ARG_ATTR_SCALES | argument] =
        VectorOf<float>({meaning.scale});
    if (meaning.zero_point == 0) return;
    attributes.set_zero_points_mask(argument, 0);
    constants[DNNL_ARG_ATTR_ZERO_POINTS | argument] =
        VectorOf<int32_t>({meaning.zero_point});
  };
  add(DNNL_ARG_SRC, source.quantization);
  attributes.set_scales_mask(DNNL_ARG_WEIGHTS, layer.groups > 1 ? 0b11 : 0b1);
  constants[DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS] =
      VectorOf(*IntegerScales(layer));
  if (output.is_float()) return;

  const kernels::Quantization& meaning = output.quantization;
  add(DNNL_ARG_DST, meaning);
  dnnl::post_ops post_ops;
  if (epilogue.residual) {
    post_ops.append_sum(epilogue.residual->scale,
                        epilogue.residual->zero_point);
  }
  const auto bounded = [&](float bound) {
    return std::clamp(
        bound,
        static_cast<float>(meaning.min - meaning.zero_point) * meaning.scale,
        static_cast<float>(meaning.max - meaning.zero_point) * meaning.scale);
  };
  post_ops.append_eltwise(dnnl::algorithm::eltwise_clip,
                          bounded(epilogue.clamp.min),
                          bounded(epilogue.clamp.max));
  attributes.set_post_ops(post_ops);
}

std::shared_ptr<const dnnl::memory> PackedWeights(const Layer& layer,
                                                  const Descriptor& plain,
                                                  Descriptor packed,
                                                  WeightCache& cache) {
  const std::vector<uint8_t> blob = packed.get_blob();
  return cache.Get<dnnl::memory>(
      layer, std::string(blob.begin(), blob.end()), [&] {
        const at::Tensor weights = plain.get_data_type() == DataType::f32
                                       ? FloatWeights(layer)
                                       : layer.weight.values.contiguous();
        dnnl::memory from(plain, Cpu(), weights.data_ptr());
        auto to = std::make_shared<dnnl::memory>(packed, Cpu());
        dnnl::reorder(from, *to).execute(ThisThreadsStream(), from, *to);
        ThisThreadsStream().wait();
        return WeightCache::Packed{to, packed.get_size()};
      });
}

}  // namespace

bool HasIntegerDotProducts() {
  const auto has = [](dnnl::cpu_isa isa) {
    const auto bits = static_cast<unsigned>(isa);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) ==
           bits;
  };
  return has(dnnl::cpu_isa::avx2_vnni) || has(dnnl::cpu_isa::avx512_core_vnni);
}

bool IsExactOnIntegers(const Layer& layer, const Format& source) {
  constexpr int64_t kLargestLevel = 255;
  const at::Tensor& weights = layer.weight.values;
  const int64_t largest_weight =
      std::max(weights.max().item<int64_t>(), -weights.min().item<int64_t>());
  const int64_t depth = weights.numel() / weights.size(0);
  if (depth * largest_weight * kLargestLevel >
      std::numeric_limits<int32_t>::max()) {
    return false;
  }
  // For a signed source it would halve the weights instead.
  return HasIntegerDotProducts() ||
         (source.element == kernels::Element::kUint8 &&
          2 * largest_weight *
                  std::max(source.quantization.max,
                           source.quantization.zero_point) <=
              std::numeric_limits<int16_t>::max());
}

absl::StatusOr<OneDnnKernel> OneDnnLayer(const Layer& layer,
                                         const Format& source,
                                         const Format& output,
                                         const IntegerEpilogue& epilogue,
                                         WeightCache& cache) {
  Dims sizes = {layer.out_channels() / layer.groups,
                source.geometry.sizes[1] / layer.groups};
  if (layer.groups > 1) sizes.insert(sizes.begin(), layer.groups);
  Extents strides;
  Extents gaps;
  Extents before;
  Extents after;
  for (const kernels::Slide& slide :
       layer.slides.empty() ? std::vector<kernels::Slide>(1) : layer.slides) {
    sizes.push_back(slide.size);
    strides.push_back(slide.stride);
    gaps.push_back(slide.dilation - 1);
    before.push_back(slide.pad_before);
    after.push_back(slide.pad_after);
  }
  const Descriptor plain =
      Describe(Geometry::Dense(sizes, RowMajor(std::ssize(sizes))),
               source.is_float() ? DataType::f32 : DataType::s8);
  const Descriptor any(plain.get_dims(), plain.get_data_type(),
                       dnnl::memory::format_tag::any);

  dnnl::primitive_attr attributes = BaseAttributes();
  Arguments constants;
  Descriptor bias;
  if (!layer.bias.empty()) {
    bias = (constants[DNNL_ARG_BIAS] = VectorOf(layer.bias)).get_desc();
  }
  if (!source.is_float()) {
    AddIntegerArithmetic(layer, source, output, epilogue, attributes,
                         constants);
  }
  const auto describe = [&]<typename Primitive>(dnnl::algorithm algorithm) {
    return dnnl::primitive_desc(typename Primitive::primitive_desc(
        Cpu(), dnnl::prop_kind::forward_inference, algorithm,
        DescribeChannelsLast(source), any, bias, DescribeChannelsLast(output),
        strides, gaps, before, after, attributes, /*allow_empty=*/true));
  };
  const dnnl::primitive_desc description =
      layer.transposed ? describe.operator()<dnnl::deconvolution_forward>(
                             dnnl::algorithm::deconvolution_direct)
                       : describe.operator()<dnnl::convolution_forward>(
                             dnnl::algorithm::convolution_direct);
  ABSL_RETURN_IF_ERROR(CheckIsFast(description));
  std::shared_ptr<const dnnl::memory> weights =
      PackedWeights(layer, plain, description.weights_desc(0), cache);
  constants[DNNL_ARG_WEIGHTS] = *weights;
  return KernelOf(description, std::move(constants), std::move(weights));
}

absl::StatusOr<OneDnnKernel> OneDnnMatmul(const Geometry& left,
                                          const Geometry& right,
                                          const Geometry& output) {
  const dnnl::matmul::primitive_desc description(
      Cpu(), Describe(left, DataType::f32), Describe(right, DataType::f32),
      Describe(output, DataType::f32), BaseAttributes(), /*allow_empty=*/true);
  ABSL_RETURN_IF_ERROR(CheckIsFast(description));
  return KernelOf(description, {}, nullptr);
}

}  // namespace graft::tuned
