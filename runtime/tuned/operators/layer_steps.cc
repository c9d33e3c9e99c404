// Picks a kernel for a Layer, packs its weights and makes its steps.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/tuned/lowering/layer_kernel.h"
#include "graft/runtime/tuned/lowering/onednn.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/operators/own_layer.h"

namespace graft::tuned {
namespace {

using kernels::Arithmetic;

class LayerLowering {
 public:
  explicit LayerLowering(Lowering& lowering)
      : lowering_(lowering),
        operation_(lowering.operation()),
        layer_(*operation_.As<Layer>()),
        builder_(lowering.builder()),
        source_(lowering.Input(0)),
        source_axis_(layer_.channel_axis(source_.geometry.rank())),
        result_(lowering.result()),
        ending_(operation_, builder_) {}

  absl::Status Run() {
    if (ArithmeticOf(operation_) == Arithmetic::kInt8 &&
        Lower(Arithmetic::kInt8).ok()) {
      return absl::OkStatus();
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

  // The result overwrites the residual, unless another of `inputs` is there.
  Place PlaceResult(absl::Span<const Place> inputs) {
    const std::optional<Place>& residual = ending_.residual;
    if (!residual || absl::c_count_if(inputs, [&](const Place& input) {
                       return input.buffer == residual->buffer;
                     }) > 1) {
      return builder_.Result(ending_.order);
    }
    return builder_.Result(ending_.order, {*residual});
  }

  bool TryOwnKernel(Arithmetic arithmetic) {
    std::optional<OwnLayer> own =
        OwnLayer::Create(operation_, source_, arithmetic, lowering_);
    if (!own) return false;
    std::vector<Place> inputs = {source_};
    own->AddInputs(operation_, ending_, builder_, inputs);
    const Place output = PlaceResult(inputs);
    own->Connect(0, static_cast<int>(inputs.size()), ending_, output);
    PlanStep step = DescribeLayer(
        operation_,
        std::string(kernels::AlgorithmName(own->kernel().algorithm())),
        arithmetic, builder_);
    builder_.Emit(std::move(step), inputs, {output},
                  [own = *std::move(own)](void* const* data) {
                    const kernels::BoundLayer bound = own.Bind(data);
                    bound.layer->Run(bound.input, bound.epilogue);
                    return absl::OkStatus();
                  });
    return true;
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
                    AsImages(result_), lowering_.cache()));
    source_ = DenseSource(dtype);
    std::vector<Place> inputs = {source_};
    if (ending_.residual) inputs.push_back(*ending_.residual);
    std::vector<Place> outputs = {PlaceResult(inputs)};
    const kernels::Epilogue epilogue = ending_.Into(outputs.front());
    if (outputs.front().dtype != at::kFloat ||
        !outputs.front().geometry.IsDense(ending_.order) ||
        (ending_.residual &&
         ending_.residual->buffer == outputs.front().buffer)) {
      outputs.push_back(builder_.Temporary(int8 ? at::kInt : at::kFloat,
                                           result_.sizes, ending_.order));
    }

    const int64_t channels = layer_.out_channels();
    std::vector<float> bias = layer_.bias.values();
    std::vector<float> scales;
    if (int8) scales = IntegerScales(layer_);
    bias.resize(channels + kernels::kSpareColumns);
    scales.resize(bias.size());
    PlanStep step =
        DescribeLayer(operation_, kernel.implementation, arithmetic, builder_);
    const size_t scratch_bytes = kernel.scratch_bytes;
    builder_.Emit(
        std::move(step), inputs, outputs,
        [=, kernel = std::move(kernel), gains = ending_.gains,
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

  Lowering& lowering_;
  const Operation& operation_;
  const Layer& layer_;
  ProgramBuilder& builder_;

  Place source_;
  const int64_t source_axis_;  // That of the channels.
  const Geometry& result_;
  const LayerEnding ending_;
};

}  // namespace

absl::Status AddSteps(const Layer& /*layer*/, Lowering& lowering) {
  return LayerLowering(lowering).Run();
}

}  // namespace graft::tuned
