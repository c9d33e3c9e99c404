#include "graft/runtime/tuned/lowering/onednn.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "graft/ir/status.h"
#include "graft/runtime/kernels/parallel.h"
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

void Execute(const dnnl::primitive& primitive, const Arguments& arguments) {
  primitive.execute(ThisThreadsStream(), arguments);
  ThisThreadsStream().wait();
}

Descriptor Describe(const Geometry& geometry, DataType type) {
  return {Extents(geometry.sizes.begin(), geometry.sizes.end()), type,
          Extents(geometry.strides.begin(), geometry.strides.end())};
}

Descriptor DescribeChannelsLast(const Geometry& geometry, DataType type) {
  return Describe(
      Geometry::Dense(geometry.sizes, WithInnermost(geometry.rank(), 1)), type);
}

DataType TypeOf(kernels::Element element) {
  switch (element) {
    case kernels::Element::kBfloat16:
      return DataType::bf16;
    case kernels::Element::kFloat16:
      return DataType::f16;
    case kernels::Element::kUint8:
      return DataType::u8;
    case kernels::Element::kInt8:
      return DataType::s8;
    case kernels::Element::kFloat:
      break;
  }
  return DataType::f32;
}

bool Has(dnnl::cpu_isa isa) {
  const auto bits = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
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

// oneDNN divides a primitive's work among the threads that there are when it is
// made. A call that cannot have that many runs a twin, made for one.
class Primitive {
 public:
  // `describe` is given the weights' layout, or nothing if it may choose one.
  using Describer =
      std::function<dnnl::primitive_desc(const std::optional<Descriptor>&)>;

  explicit Primitive(Describer describe) : describe_(std::move(describe)) {
    const kernels::FullTeam team;
    threads_ = team.size();
    description_ = describe_(std::nullopt);
    if (description_) primitive_ = dnnl::primitive(description_);
  }

  const dnnl::primitive_desc& description() const { return description_; }

  void Run(Arguments arguments, void* scratch) const {
    if (const kernels::FullTeam team(threads_); team.size() == threads_) {
      if (scratch != nullptr) {
        arguments[DNNL_ARG_SCRATCHPAD] = {description_.scratchpad_desc(), Cpu(),
                                          scratch};
      }
      return Execute(primitive_, arguments);
    }
    const kernels::FullTeam alone(1);
    // oneDNN keeps it in a cache.
    const dnnl::primitive_desc twin = describe_(description_.weights_desc(0));
    arguments[DNNL_ARG_SCRATCHPAD] = {twin.scratchpad_desc(), Cpu()};
    Execute(dnnl::primitive(twin), arguments);
  }

 private:
  const Describer describe_;
  int threads_ = 1;
  dnnl::primitive_desc description_;
  dnnl::primitive primitive_;
};

// `owner` keeps `constants` alive.
OneDnnKernel KernelOf(std::shared_ptr<const Primitive> primitive,
                      Arguments constants, std::shared_ptr<const void> owner) {
  const dnnl::primitive_desc& description = primitive->description();
  return {.implementation = description.impl_info_str(),
          .scratch_bytes = description.scratchpad_desc().get_size(),
          .run = [constants = std::move(constants), owner = std::move(owner),
                  source_type = description.src_desc(0),
                  output_type = description.dst_desc(0),
                  primitive = std::move(primitive)](void* source, void* output,
                                                    void* scratch) {
            Arguments arguments = constants;
            arguments[DNNL_ARG_SRC] = {source_type, Cpu(), source};
            arguments[DNNL_ARG_DST] = {output_type, Cpu(), output};
            primitive->Run(std::move(arguments), scratch);
          }};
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
        const kernels::FullTeam team;
        Execute(dnnl::reorder(from, *to),
                {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, *to}});
        return WeightCache::Packed{to, packed.get_size()};
      });
}

}  // namespace

bool HasMatrixUnit() { return Has(dnnl::cpu_isa::avx512_core_amx); }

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
  return Has(dnnl::cpu_isa::avx2_vnni) ||
         Has(dnnl::cpu_isa::avx512_core_vnni) ||
         (source.element == kernels::Element::kUint8 &&
          2 * largest_weight *
                  std::max(source.quantization.max,
                           source.quantization.zero_point) <=
              std::numeric_limits<int16_t>::max());
}

absl::StatusOr<OneDnnKernel> OneDnnLayer(const Layer& layer,
                                         const Format& source,
                                         const Geometry& output,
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
  const bool integer = kernels::IsInteger(source.element);
  const DataType source_type = TypeOf(source.element);
  const Descriptor plain =
      Describe(Geometry::Dense(sizes, RowMajor(std::ssize(sizes))),
               integer ? DataType::s8 : DataType::f32);
  const Descriptor any(plain.get_dims(), integer ? DataType::s8 : source_type,
                       dnnl::memory::format_tag::any);

  dnnl::primitive_attr attributes = BaseAttributes();
  Arguments constants;
  if (integer && source.quantization.zero_point != 0) {
    attributes.set_zero_points_mask(DNNL_ARG_SRC, 0);
    const dnnl::memory zero_point(
        {{1}, DataType::s32, dnnl::memory::format_tag::a}, Cpu());
    *static_cast<int32_t*>(zero_point.get_data_handle()) =
        source.quantization.zero_point;
    constants[DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC] = zero_point;
  }
  auto primitive = std::make_shared<const Primitive>(
      [=, transposed = layer.transposed,
       from = DescribeChannelsLast(source.geometry, source_type),
       to = DescribeChannelsLast(output,
                                 integer ? DataType::s32 : DataType::f32)](
          const std::optional<Descriptor>& weights) {
        const auto describe = [&]<typename Kind>(dnnl::algorithm algorithm) {
          return dnnl::primitive_desc(typename Kind::primitive_desc(
              Cpu(), dnnl::prop_kind::forward_inference, algorithm, from,
              weights.value_or(any), to, strides, gaps, before, after,
              attributes, /*allow_empty=*/!weights));
        };
        return transposed
                   ? describe.template operator()<dnnl::deconvolution_forward>(
                         dnnl::algorithm::deconvolution_direct)
                   : describe.template operator()<dnnl::convolution_forward>(
                         dnnl::algorithm::convolution_direct);
      });
  ABSL_RETURN_IF_ERROR(CheckIsFast(primitive->description()));
  std::shared_ptr<const dnnl::memory> weights = PackedWeights(
      layer, plain, primitive->description().weights_desc(0), cache);
  constants[DNNL_ARG_WEIGHTS] = *weights;
  return KernelOf(std::move(primitive), std::move(constants),
                  std::move(weights));
}

}  // namespace graft::tuned
