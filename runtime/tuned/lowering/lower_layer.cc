#include "graft/runtime/tuned/lowering/lower_layer.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/tuned/lowering/onednn.h"
#include "graft/runtime/tuned/simd/pointwise.h"

namespace graft::tuned {
namespace {

using kernels::Algorithm;
using kernels::Convolution;

// With no more channels than a photograph, any layout is read as it lies.
constexpr int64_t kFewChannels = 4;

double ReadNumber(const void* data, at::ScalarType dtype) {
  switch (dtype) {
    case at::kDouble:
      return *static_cast<const double*>(data);
    case at::kFloat:
      return *static_cast<const float*>(data);
    case at::kInt:
      return *static_cast<const int32_t*>(data);
    default:
      return static_cast<double>(*static_cast<const int64_t*>(data));
  }
}

template <typename Rows>
Rows RowsOf(const Place& place, int64_t axis) {
  const Format format = place.format();
  return {.stride = *place.geometry.RowStride(axis),
          .element = format.element,
          .quantization = format.quantization};
}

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

class LayerLowering {
 public:
  LayerLowering(const Operation& operation, const EngineOptions& options,
                WeightCache& cache, ProgramBuilder& builder)
      : operation_(operation),
        layer_(*operation.As<Layer>()),
        options_(options),
        cache_(cache),
        builder_(builder),
        source_(builder.Find(operation.inputs.front())),
        source_axis_(layer_.channel_axis(source_.geometry.rank())),
        result_(builder.dataflow().arrays[operation.outputs.front()].geometry),
        result_axis_(layer_.channel_axis(result_.rank())),
        result_order_(WithInnermost(result_.rank(), result_axis_)) {
    for (const Stage& stage : operation.stages) {
      if (stage.has_input()) {
        residual_ = builder.Rows(builder.Find(operation.inputs[stage.input]),
                                 result_axis_);
      } else {
        activation_ = stage.activation;
      }
    }
  }

  absl::Status Run() {
    if ((source_.quantization || layer_.dynamic_range) &&
        IntegerScales(layer_)) {
      if (TryOnIntegers()) return absl::OkStatus();
    }
    if (layer_.dynamic_range) {
      return absl::UnimplementedError("its integer sums could overflow");
    }
    source_ = builder_.Dequantized(source_);
    return TryOwnKernel(/*int8=*/false) ? absl::OkStatus() : UseOneDnn();
  }

 private:
  bool TryOnIntegers() {
    const auto try_onednn = [&] {
      return source_.quantization &&
             IsExactOnIntegers(layer_, source_.format()) && UseOneDnn().ok();
    };
    // graft's kernels use neither VNNI nor AMX.
    if (HasIntegerDotProducts()) return try_onednn() || TryOwnKernel(true);
    return TryOwnKernel(/*int8=*/true) || try_onednn();
  }

  int64_t in_channels() const { return source_.geometry.sizes[source_axis_]; }

  PlanStep Describe(std::string implementation, bool int8) const {
    PlanStep step = DescribeStep(operation_.nodes,
                                 layer_.transposed       ? "deconvolution"
                                 : layer_.slides.empty() ? "matmul"
                                                         : "convolution",
                                 std::move(implementation));
    step.swapped = operation_.swapped;
    step.int8 = int8;
    const int64_t positions = layer_.transposed
                                  ? source_.geometry.count() / in_channels()
                                  : result_.count() / layer_.out_channels();
    step.flops = 2 * positions * layer_.weight.values.numel();
    return step;
  }

  // The result overwrites the residual if it can, but never the source.
  Place PlaceResult() {
    if (!residual_ || residual_->buffer == source_.buffer) {
      return builder_.Result(result_order_);
    }
    return builder_.Result(result_order_, {*residual_});
  }

  kernels::Images SourceImages() const {
    const Format format = source_.format();
    const Geometry& geometry = source_.geometry;
    if (layer_.slides.empty()) {
      return kernels::Images::OfRows(
          RowsOf<kernels::InputRows>(source_, source_axis_),
          geometry.count() / in_channels());
    }
    kernels::Images images{
        .width = geometry.sizes.back(),
        .pixel_stride = geometry.strides.back(),
        .channel_stride =
            in_channels() > 1 ? geometry.strides[source_axis_] : 1,
        .element = format.element,
        .quantization = format.quantization};
    if (layer_.slides.size() == 2) {
      images.height = geometry.sizes[source_axis_ + 1];
      images.row_stride = geometry.strides[source_axis_ + 1];
    }
    if (source_axis_ > 0) {
      images.batch = geometry.sizes.front();
      images.batch_stride = geometry.strides.front();
    }
    return images;
  }

  std::shared_ptr<const Convolution> Pack(const kernels::Filter& filter,
                                          Algorithm algorithm, bool int8) {
    const std::string variant =
        absl::StrCat(kernels::AlgorithmName(algorithm), int8 ? ":i8" : ":f32");
    return cache_.Get<Convolution>(layer_, variant, [&] {
      kernels::Weights weights{
          .bias = layer_.bias.empty() ? nullptr : layer_.bias.data()};
      const at::Tensor values =
          int8 ? layer_.weight.values.contiguous() : FloatWeights(layer_);
      std::vector<float> scales;
      if (int8) {
        scales = *IntegerScales(layer_);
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

  std::shared_ptr<const Convolution> Choose(const kernels::Filter& filter,
                                            const kernels::Images& images,
                                            bool int8) {
    // On integers Winograd is exact, so there is no reason to do without it.
    const bool winograd = options_.winograd || int8;
    if (!options_.measure || !winograd ||
        !kernels::Supports(Algorithm::kWinograd2, filter)) {
      return Pack(filter,
                  kernels::ChooseAlgorithm(filter, images, int8, winograd),
                  int8);
    }
    std::shared_ptr<const Convolution> best;
    auto shortest = std::chrono::nanoseconds::max();
    for (const Algorithm algorithm :
         {Algorithm::kDirect, Algorithm::kWinograd2, Algorithm::kWinograd4}) {
      std::shared_ptr<const Convolution> packed = Pack(filter, algorithm, int8);
      if (packed == nullptr) continue;
      const std::chrono::nanoseconds time = TimeOf(*packed, filter, images);
      if (time >= shortest) continue;
      shortest = time;
      best = std::move(packed);
    }
    return best;
  }

  bool TryOwnKernel(bool int8) {
    const size_t axes = layer_.slides.size();
    const kernels::Filter filter{
        .in_channels = in_channels(),
        .out_channels = layer_.out_channels(),
        .groups = layer_.groups,
        .vertical = axes == 2 ? layer_.slides.front() : kernels::Slide(),
        .horizontal = axes > 0 ? layer_.slides.back() : kernels::Slide()};
    if (layer_.transposed || axes > 2 ||
        !(kernels::Supports(Algorithm::kDirect, filter) ||
          kernels::Supports(Algorithm::kDepthwise, filter))) {
      return false;
    }
    if (axes == 0 || (in_channels() > kFewChannels &&
                      source_.geometry.strides[source_axis_] != 1)) {
      source_ = builder_.Rows(source_, source_axis_);
    }
    const kernels::Images images = SourceImages();
    std::shared_ptr<const Convolution> convolution =
        Choose(filter, images, int8);
    if (convolution == nullptr) return false;
    EmitOwnKernel(std::move(convolution), images, int8);
    return true;
  }

  void EmitOwnKernel(std::shared_ptr<const Convolution> convolution,
                     kernels::Images images, bool int8) {
    std::vector<Place> inputs = {source_};
    const auto add = [&](const Place& place) {
      inputs.push_back(place);
      return inputs.size() - 1;
    };
    // Each of these is 0 if there is no such input.
    const size_t residual = residual_ ? add(*residual_) : 0;
    size_t gate = 0;
    size_t range = 0;
    std::array<at::ScalarType, 2> range_dtypes = {};
    if (layer_.gate_input) {
      gate = add(builder_.Dense(
          builder_.Find(operation_.inputs[*layer_.gate_input]), RowMajor(4)));
    }
    if (const auto& dynamic = layer_.dynamic_range) {
      range = add(builder_.Find(operation_.inputs[dynamic->scale_input]));
      add(builder_.Find(operation_.inputs[dynamic->zero_point_input]));
      range_dtypes = {inputs[range].dtype, inputs[range + 1].dtype};
      images.quantization = {.min = dynamic->min, .max = dynamic->max};
    }
    const Place output =
        gate > 0 && residual_ && inputs[gate].buffer == residual_->buffer
            ? builder_.Result(result_order_)
            : PlaceResult();
    kernels::Epilogue epilogue{
        .output = RowsOf<kernels::OutputRows>(output, result_axis_),
        .activation = activation_};
    if (residual_) {
      epilogue.residual = RowsOf<kernels::InputRows>(*residual_, result_axis_);
    }
    PlanStep step = Describe(
        std::string(kernels::AlgorithmName(convolution->algorithm())), int8);
    builder_.Emit(std::move(step), inputs, {output},
                  [=, convolution = std::move(convolution),
                   result = inputs.size()](void* const* data) {
                    kernels::Images from = images;
                    kernels::Epilogue to = epilogue;
                    from.data = data[0];
                    to.output.data = data[result];
                    if (residual > 0) to.residual.data = data[residual];
                    if (gate > 0)
                      from.factors = static_cast<float*>(data[gate]);
                    if (range > 0) {
                      from.quantization.scale = static_cast<float>(
                          ReadNumber(data[range], range_dtypes[0]));
                      from.quantization.zero_point = static_cast<int32_t>(
                          // It is out of range only beside a scale that is NaN.
                          std::clamp<double>(
                              ReadNumber(data[range + 1], range_dtypes[1]),
                              from.quantization.min, from.quantization.max));
                    }
                    convolution->Run(from, to);
                    return absl::OkStatus();
                  });
  }

  // `format` as a batch of images, which is all that oneDNN is given.
  Format AsImages(Format format) const {
    Dims& sizes = format.geometry.sizes;
    if (layer_.slides.empty()) {
      sizes = {1, sizes.back(), format.geometry.count() / sizes.back()};
    } else if (source_axis_ == 0) {
      sizes.insert(sizes.begin(), 1);
    }
    format.geometry =
        Geometry::Dense(sizes, WithInnermost(std::ssize(sizes), 1));
    return format;
  }

  absl::Status UseOneDnn() {
    source_ = builder_.Dense(
        source_, WithInnermost(source_.geometry.rank(), source_axis_));
    const bool int8 = source_.quantization.has_value();
    const Place output = PlaceResult();
    const bool overwrites_residual =
        residual_ && residual_->buffer == output.buffer &&
        residual_->geometry.SameAs(output.geometry);
    const bool dense = output.geometry.IsDense(result_order_);
    // Whether oneDNN's result is final, or floats for a pointwise pass.
    const bool finishes =
        dense &&
        (output.quantization
             ? int8 && activation_.kind == kernels::Activation::Kind::kClamp &&
                   (!residual_ || overwrites_residual)
             : operation_.stages.empty());
    const Place sums =
        finishes || (dense && !output.quantization && !overwrites_residual)
            ? output
            : builder_.Temporary(at::kFloat, result_.sizes, result_order_);
    ABSL_ASSIGN_OR_RETURN(
        OneDnnKernel kernel,
        OneDnnLayer(
            layer_, AsImages(source_.format()), AsImages(sums.format()),
            {.residual = residual_ ? residual_->quantization : std::nullopt,
             .clamp = activation_},
            cache_));

    std::vector<Place> inputs = {source_};
    std::vector<Format> formats = {sums.format()};
    std::vector<Stage> stages = operation_.stages;
    if (residual_) {
      inputs.push_back(*residual_);
      formats.push_back(residual_->format());
      stages.front().input = 1;
    }
    formats.push_back(output.format());
    std::optional<PointwiseKernel> epilogue;
    if (!finishes) epilogue.emplace(std::move(formats), std::move(stages));
    PlanStep step = Describe(kernel.implementation, int8);
    const size_t scratch_bytes = kernel.scratch_bytes;
    builder_.Emit(
        std::move(step), inputs,
        sums.buffer == output.buffer ? std::vector{output}
                                     : std::vector{output, sums},
        [kernel = std::move(kernel), epilogue = std::move(epilogue),
         result = inputs.size(),
         sums = inputs.size() +
                (sums.buffer == output.buffer ? 0 : 1)](void* const* data) {
          kernel.run(data[0], nullptr, data[sums],
                     kernel.scratch_bytes > 0 ? data[sums + 1] : nullptr);
          void* const operands[] = {data[sums], data[1], data[result]};
          if (epilogue) epilogue->Run(operands);
          return absl::OkStatus();
        },
        scratch_bytes);
    return absl::OkStatus();
  }

  const Operation& operation_;
  const Layer& layer_;
  const EngineOptions& options_;
  WeightCache& cache_;
  ProgramBuilder& builder_;

  Place source_;
  const int64_t source_axis_;  // That of the channels.
  const Geometry& result_;
  const int64_t result_axis_;
  const AxisOrder result_order_;
  std::optional<Place> residual_;
  kernels::Activation activation_;
};

}  // namespace

absl::Status LowerLayer(const Operation& operation,
                        const EngineOptions& options, WeightCache& cache,
                        ProgramBuilder& builder) {
  return LayerLowering(operation, options, cache, builder).Run();
}

}  // namespace graft::tuned
