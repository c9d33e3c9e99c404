// Picks a kernel for a Layer, packs its weights and makes its steps.

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "graft/ir/status.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/tuned/lowering/layer_kernel.h"
#include "graft/runtime/tuned/lowering/onednn.h"
#include "graft/runtime/tuned/operators/families.h"

namespace graft::tuned {
namespace {

using kernels::Arithmetic;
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

class LayerLowering {
 public:
  LayerLowering(const Operation& operation, const EngineOptions& options,
                WeightCache& cache, ProgramBuilder& builder)
      : operation_(operation),
        layer_(*operation.As<Layer>()),
        options_(options),
        cache_(cache),
        builder_(builder),
        source_(builder.FindWide(operation.inputs.front())),
        source_axis_(layer_.channel_axis(source_.geometry.rank())),
        result_(builder.dataflow().arrays[operation.outputs.front()].geometry),
        result_axis_(layer_.channel_axis(result_.rank())),
        result_order_(WithInnermost(result_.rank(), result_axis_)) {
    for (const Stage& stage : operation.stages) {
      if (stage.has_input()) {
        residual_ = builder.Rows(
            builder.FindWide(operation.inputs[stage.input]), result_axis_);
      } else {
        activation_ = stage.activation;
      }
    }
    if (!layer_.gains.empty()) {
      gains_ = std::make_shared<std::vector<float>>(layer_.gains.values());
      gains_->resize(gains_->size() + kernels::kSpareColumns);
    }
  }

  absl::Status Run() {
    if ((source_.quantization || layer_.dynamic_range) &&
        !layer_.integer_scales.empty()) {
      if (Lower(Arithmetic::kInt8).ok()) return absl::OkStatus();
    }
    if (layer_.dynamic_range) {
      return absl::UnimplementedError("its integer sums could overflow");
    }
    source_ = builder_.Dequantized(source_);
    if (layer_.bfloat16 && Lower(Arithmetic::kBfloat16).ok()) {
      return absl::OkStatus();
    }
    return Lower(Arithmetic::kFloat);
  }

 private:
  absl::Status Lower(Arithmetic arithmetic) {
    if (PrefersOneDnn(layer_, arithmetic) && UseOneDnn(arithmetic).ok()) {
      return absl::OkStatus();
    }
    return TryOwnKernel(arithmetic) ? absl::OkStatus() : UseOneDnn(arithmetic);
  }

  int64_t in_channels() const { return source_.geometry.sizes[source_axis_]; }

  PlanStep Describe(std::string implementation, Arithmetic arithmetic) const {
    PlanStep step = builder_.Describe(layer_.transposed       ? "deconvolution"
                                      : layer_.slides.empty() ? "matmul"
                                                              : "convolution",
                                      std::move(implementation));
    step.swapped = operation_.swapped;
    step.int8 = arithmetic == Arithmetic::kInt8 || layer_.block_size > 0;
    step.bfloat16 = arithmetic == Arithmetic::kBfloat16;
    const int64_t positions = layer_.transposed
                                  ? source_.geometry.count() / in_channels()
                                  : result_.count() / layer_.out_channels();
    step.flops = 2 * positions * layer_.size();
    return step;
  }

  // The result overwrites the residual if it can, but never the source.
  Place PlaceResult() {
    if (!residual_ || residual_->buffer == source_.buffer) {
      return builder_.Result(result_order_);
    }
    return builder_.Result(result_order_, {*residual_});
  }

  kernels::Epilogue EpilogueInto(const Place& output) const {
    return {.output = RowsOf<kernels::OutputRows>(output, result_axis_),
            .residual =
                residual_ ? RowsOf<kernels::InputRows>(*residual_, result_axis_)
                          : kernels::InputRows(),
            .activation = activation_,
            .gains = gains_ ? gains_->data() : nullptr};
  }

  bool TryOwnKernel(Arithmetic arithmetic) {
    if (!FilterOf(layer_)) return false;
    if (layer_.slides.empty() ||
        (in_channels() > kFewChannels &&
         source_.geometry.strides[source_axis_] != 1)) {
      source_ = builder_.Rows(source_, source_axis_);
    }
    const kernels::Images images = ImagesOf(layer_, source_.format());
    std::shared_ptr<const Convolution> convolution =
        OwnKernel(layer_, images, arithmetic, options_, cache_);
    if (convolution == nullptr) return false;
    EmitOwnKernel(std::move(convolution), images, arithmetic);
    return true;
  }

  void EmitOwnKernel(std::shared_ptr<const Convolution> convolution,
                     kernels::Images images, Arithmetic arithmetic) {
    absl::InlinedVector<Place, 2> inputs = {source_};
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
          builder_.FindWide(operation_.inputs[*layer_.gate_input]),
          RowMajor(4)));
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
    const kernels::Epilogue epilogue = EpilogueInto(output);
    PlanStep step =
        Describe(std::string(kernels::AlgorithmName(convolution->algorithm())),
                 arithmetic);
    builder_.Emit(std::move(step), inputs, {output},
                  [=, convolution = std::move(convolution), gains = gains_,
                   result = inputs.size()](void* const* data) {
                    kernels::Images from = images;
                    kernels::Epilogue to = epilogue;
                    from.data = data[0];
                    to.output.data = data[result];
                    if (residual > 0) to.residual.data = data[residual];
                    if (gate > 0)
                      from.factors = static_cast<float*>(data[gate]);
                    if (range > 0) {
                      from.quantization.scale =
                          ReadNumber(data[range], range_dtypes[0]);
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

  // `geometry` as a batch of images, which is all that oneDNN is given.
  Geometry AsImages(const Geometry& geometry) const {
    Dims sizes = geometry.sizes;
    if (layer_.slides.empty()) {
      sizes = {1, sizes.back(), geometry.count() / sizes.back()};
    } else if (source_axis_ == 0) {
      sizes.insert(sizes.begin(), 1);
    }
    return Geometry::Dense(sizes, WithInnermost(std::ssize(sizes), 1));
  }

  // The source, dense and in `dtype`.
  Place DenseSource(at::ScalarType dtype) {
    const AxisOrder order =
        WithInnermost(source_.geometry.rank(), source_axis_);
    if (source_.dtype == dtype) return builder_.Dense(source_, order);
    const Place converted =
        builder_.Temporary(dtype, source_.geometry.sizes, order);
    builder_.EmitPointwise(
        {.kind = PlanStep::Kind::kReorder, .kernel = "reorder"}, {source_},
        converted, {});
    return converted;
  }

  // oneDNN only adds up the products. graft finishes the sums as it does its
  // own, so that they round alike, and so that no clamp makes a number of NaN.
  absl::Status UseOneDnn(Arithmetic arithmetic) {
    const bool int8 = arithmetic == Arithmetic::kInt8;
    if (layer_.gate_input || layer_.dynamic_range ||
        (int8 && !IsExactOnIntegers(layer_, source_.format()))) {
      return absl::UnimplementedError("oneDNN cannot compute it exactly");
    }
    const at::ScalarType dtype = int8 ? source_.dtype
                                 : arithmetic == Arithmetic::kBfloat16
                                     ? at::kBFloat16
                                     : at::kFloat;
    ABSL_ASSIGN_OR_RETURN(
        OneDnnKernel kernel,
        OneDnnLayer(layer_,
                    Place{.dtype = dtype,
                          .geometry = AsImages(source_.geometry),
                          .quantization = source_.quantization}
                        .format(),
                    AsImages(result_), cache_));
    source_ = DenseSource(dtype);
    std::vector<Place> inputs = {source_};
    if (residual_) inputs.push_back(*residual_);
    std::vector<Place> outputs = {PlaceResult()};
    const kernels::Epilogue epilogue = EpilogueInto(outputs.front());
    if (outputs.front().dtype != at::kFloat ||
        !outputs.front().geometry.IsDense(result_order_) ||
        (residual_ && residual_->buffer == outputs.front().buffer)) {
      outputs.push_back(builder_.Temporary(int8 ? at::kInt : at::kFloat,
                                           result_.sizes, result_order_));
    }

    const int64_t channels = layer_.out_channels();
    std::vector<float> bias = layer_.bias.values();
    std::vector<float> scales;
    if (int8) scales = IntegerScales(layer_);
    bias.resize(channels + kernels::kSpareColumns);
    scales.resize(bias.size());
    PlanStep step = Describe(kernel.implementation, arithmetic);
    const size_t scratch_bytes = kernel.scratch_bytes;
    builder_.Emit(
        std::move(step), inputs, outputs,
        [=, kernel = std::move(kernel), gains = gains_,
         rows = result_.count() / channels,
         source_step = source_.format().quantization.step(),
         result = inputs.size(),
         sums = inputs.size() + outputs.size() - 1](void* const* data) {
          kernel.run(data[0], data[sums],
                     kernel.scratch_bytes > 0 ? data[sums + 1] : nullptr);
          kernels::Epilogue to = epilogue;
          to.output.data = data[result];
          if (result > 1) to.residual.data = data[1];
          kernels::FinishAll(
              int8 ? kernels::Finishing::OfIntegers(scales.data(), source_step,
                                                    bias.data(), to)
                   : kernels::Finishing::OfFloats(bias.data(), to),
              static_cast<const kernels::Word*>(data[sums]), rows, channels);
          return absl::OkStatus();
        },
        scratch_bytes);
    builder_.MarkForeign();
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
  // An epilogue points to these, so its step keeps them alive.
  std::shared_ptr<std::vector<float>> gains_;
};

}  // namespace

absl::Status AddSteps(const Layer& /*layer*/, Lowering& lowering) {
  return LayerLowering(lowering.operation(), lowering.options(),
                       lowering.cache(), lowering.builder())
      .Run();
}

}  // namespace graft::tuned
