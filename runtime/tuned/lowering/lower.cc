#include "graft/runtime/tuned/lowering/lower.h"

#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/runtime/kernels/attention.h"
#include "graft/runtime/kernels/layer_norm.h"
#include "graft/runtime/tuned/lowering/lower_fallback.h"
#include "graft/runtime/tuned/lowering/lower_layer.h"
#include "graft/runtime/tuned/lowering/onednn.h"
#include "graft/runtime/tuned/lowering/program_builder.h"
#include "graft/runtime/tuned/simd/pooling.h"
#include "graft/runtime/tuned/simd/range.h"

namespace graft::tuned {
namespace {

std::string FamilyOf(const Operation& pointwise) {
  if (pointwise.stages.empty()) {
    return pointwise.quantization ? "quantize" : "dequantize";
  }
  if (absl::StrContains(pointwise.nodes.front()->op(), "batch_norm")) {
    return "batch_norm";
  }
  return pointwise.inputs.size() > 1 ? "binary" : "eltwise";
}

template <typename T>
kernels::Heads<T> HeadsOf(const Place& place) {
  const Dims& strides = place.geometry.strides;
  return {nullptr, strides[0], strides[1], strides[2]};
}

// Adds the steps of one operation, by its kind.
class Lowering {
 public:
  Lowering(const Operation& operation, const EngineOptions& options,
           WeightCache& cache, ProgramBuilder& builder)
      : operation_(operation),
        options_(options),
        cache_(cache),
        builder_(builder),
        result_(builder.dataflow().arrays[operation.outputs.front()].geometry) {
  }

  absl::Status operator()(const Layer& /*layer*/) {
    return LowerLayer(operation_, options_, cache_, builder_);
  }

  absl::Status operator()(const Fallback& /*fallback*/) {
    LowerFallback(operation_, builder_);
    return absl::OkStatus();
  }

  // Nothing writes an array that is still needed, so a copy can be its source
  // until a reader needs another layout.
  absl::Status operator()(const Copy& /*copy*/) {
    builder_.Settle(operation_.outputs.front(), Input(0));
    return absl::OkStatus();
  }

  absl::Status operator()(const Pointwise& /*pointwise*/) {
    const std::vector<Place> inputs = Inputs();
    const Place output = builder_.Result(OrderLike(inputs), inputs, inputs);
    PlanStep step = Describe(FamilyOf(operation_), "");
    const Stage* first =
        operation_.stages.empty() ? nullptr : &operation_.stages.front();
    step.swapped =
        operation_.swapped || (first != nullptr && first->commutes() &&
                               inputs.front().buffer != output.buffer &&
                               inputs[first->input].buffer == output.buffer);
    builder_.EmitPointwise(std::move(step), inputs, output, operation_.stages);
    return absl::OkStatus();
  }

  absl::Status operator()(const Concat& concat) {
    const std::vector<Place> inputs = Inputs();
    Place whole =
        builder_.Allocate(operation_.outputs.front(), OrderLike(inputs));
    whole.quantization = operation_.quantization;
    int64_t start = 0;
    for (const Place& input : inputs) {
      const int64_t length = input.geometry.sizes[concat.axis];
      Place part = whole;
      part.geometry = whole.geometry.Narrowed(concat.axis, start, length);
      start += length;
      if (input.dtype != part.dtype ||
          !SameMeaning(input.quantization, part.quantization)) {
        builder_.EmitPointwise(Describe("concat", ""), {input}, part, {});
      } else if (input.buffer != part.buffer ||
                 !input.geometry.SameAs(part.geometry)) {
        builder_.EmitCopy(Describe("concat", "copy"), input, part);
      }
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const Pooling& pooling) {
    Place source = Input(0);
    const int64_t rank = source.geometry.rank();
    const int64_t axis = rank - pooling.axes - 1;
    if (source.geometry.strides[axis] != 1)
      source = builder_.Rows(source, axis);
    const Place output = builder_.Result(WithInnermost(result_.rank(), axis));

    PoolingKernel kernel{pooling.windows, source.format(), output.format()};
    Geometry& images = kernel.input.geometry;
    const auto add_axis = [&](int64_t position) {
      images.sizes.insert(images.sizes.begin() + position, 1);
      images.strides.insert(images.strides.begin() + position, 0);
    };
    if (axis == 0) add_axis(0);
    while (images.rank() < 5) add_axis(2);
    const int64_t channels = images.sizes[1];
    kernel.output.geometry = {{result_.count() / channels, channels},
                              {*output.geometry.RowStride(axis), 1}};
    builder_.Emit(
        Describe("pooling", pooling.windows.maximum ? "maximum" : "average"),
        {source}, {output}, [kernel](void* const* data) {
          kernel.Run(data[0], data[1]);
          return absl::OkStatus();
        });
    return absl::OkStatus();
  }

  absl::Status operator()(const RangeChoice& choice) {
    const Place source = Input(0);
    const Place floats = builder_.Dense(source, source.geometry.order());
    std::vector<Place> outputs;
    for (const int output : operation_.outputs) {
      outputs.push_back(builder_.Allocate(output, RowMajor(result_.rank())));
    }
    builder_.Emit(Describe("quantize", "range"), {floats}, outputs,
                  [choice, count = floats.geometry.count()](void* const* data) {
                    const kernels::Quantization chosen = ChooseQuantization(
                        static_cast<float*>(data[0]), count, choice.min,
                        choice.max, choice.smallest_scale);
                    *static_cast<double*>(data[1]) = chosen.scale;
                    *static_cast<int64_t*>(data[2]) = chosen.zero_point;
                    return absl::OkStatus();
                  });
    return absl::OkStatus();
  }

  absl::Status operator()(const LayerNorm& norm) {
    std::vector<Place> inputs = Inputs();
    for (Place& input : inputs) {
      input = builder_.Dense(input, RowMajor(input.geometry.rank()));
    }
    const Place output =
        builder_.Result(RowMajor(result_.rank()), {inputs.front()}, inputs);
    // Only a part of a concatenation has gaps.
    const Place dense = output.geometry.IsContiguous()
                            ? output
                            : builder_.Temporary(at::kFloat, result_.sizes,
                                                 RowMajor(result_.rank()));
    builder_.Emit(Describe("layer_norm", "rows"), inputs, {dense},
                  [norm, rows = result_.count() / norm.columns,
                   result = inputs.size()](void* const* data) {
                    const auto floats = [&](std::optional<int> index) {
                      return index ? static_cast<float*>(data[*index])
                                   : nullptr;
                    };
                    kernels::Normalize({.rows = rows,
                                        .columns = norm.columns,
                                        .epsilon = norm.epsilon,
                                        .input = floats(0),
                                        .weight = floats(norm.weight_input),
                                        .bias = floats(norm.bias_input),
                                        .output = floats(result)});
                    return absl::OkStatus();
                  });
    if (dense.buffer != output.buffer) {
      builder_.EmitCopy(Describe("concat", "copy"), dense, output);
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const Attention& attention) {
    std::vector<Place> inputs = Inputs();
    for (Place& input : inputs) {
      if (input.geometry.strides[3] != 1) input = builder_.Rows(input, 3);
    }
    // With the heads side by side, as the projection after it reads them.
    const Place output =
        builder_.Allocate(operation_.outputs.front(), {0, 2, 1, 3});
    const Dims& key = inputs[1].geometry.sizes;
    kernels::Attention prepared{.batch = key[0],
                                .heads = key[1],
                                .queries = result_.sizes[2],
                                .keys = key[2],
                                .depth = key[3],
                                .value_depth = result_.sizes[3],
                                .scale = attention.scale,
                                .causal = attention.causal,
                                .query = HeadsOf<const float>(inputs[0]),
                                .key = HeadsOf<const float>(inputs[1]),
                                .value = HeadsOf<const float>(inputs[2]),
                                .mask = HeadsOf<const float>(inputs.back()),
                                .visible = HeadsOf<const bool>(inputs.back()),
                                .output = HeadsOf<float>(output)};
    PlanStep step = Describe("attention", "fused");
    step.flops = 2 * key[0] * key[1] * key[2] * prepared.queries *
                 (prepared.depth + prepared.value_depth);
    builder_.Emit(
        std::move(step), inputs, {output},
        [prepared, result = inputs.size(),
         boolean = inputs.back().dtype == at::kBool](void* const* data) {
          kernels::Attention call = prepared;
          call.query.data = static_cast<float*>(data[0]);
          call.key.data = static_cast<float*>(data[1]);
          call.value.data = static_cast<float*>(data[2]);
          if (boolean) {
            call.visible.data = static_cast<bool*>(data[3]);
          } else if (result > 3) {
            call.mask.data = static_cast<float*>(data[3]);
          }
          call.output.data = static_cast<float*>(data[result]);
          kernels::Attend(call);
          return absl::OkStatus();
        });
    return absl::OkStatus();
  }

  absl::Status operator()(const BatchedMatmul& /*matmul*/) {
    const int64_t rank = result_.rank();
    AxisOrder transposed = RowMajor(rank);
    std::swap(transposed[rank - 2], transposed[rank - 1]);
    std::vector<Place> inputs = Inputs();
    std::vector<Geometry> layouts;
    for (Place& input : inputs) {
      const AxisOrder order =
          !input.geometry.IsContiguous() && input.geometry.IsDense(transposed)
              ? transposed
              : RowMajor(rank);
      input = builder_.Dense(input, order);
      layouts.push_back(Geometry::Dense(input.geometry.sizes, order));
    }
    const Place output =
        builder_.Allocate(operation_.outputs.front(), RowMajor(rank));
    ABSL_ASSIGN_OR_RETURN(
        const OneDnnKernel kernel,
        OneDnnMatmul(layouts[0], layouts[1], output.geometry));
    PlanStep step = Describe("matmul", kernel.implementation);
    step.flops = 2 * result_.count() * layouts[0].sizes.back();
    builder_.Emit(
        std::move(step), inputs, {output},
        [kernel](void* const* data) {
          kernel.run(data[0], data[1], data[2],
                     kernel.scratch_bytes > 0 ? data[3] : nullptr);
          return absl::OkStatus();
        },
        kernel.scratch_bytes);
    return absl::OkStatus();
  }

 private:
  Place Input(size_t index) { return builder_.Find(operation_.inputs[index]); }

  std::vector<Place> Inputs() {
    std::vector<Place> inputs;
    for (size_t i = 0; i < operation_.inputs.size(); ++i) {
      inputs.push_back(Input(i));
    }
    return inputs;
  }

  // The order of the first input that a kernel laid out and that is not
  // broadcast; else the interpreter's.
  AxisOrder OrderLike(absl::Span<const Place> inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Geometry& geometry = inputs[i].geometry;
      const Array& array =
          builder_.dataflow().arrays[operation_.inputs[i].array];
      if (array.kind != Array::Kind::kComputed || geometry.Repeats()) continue;
      // The strides of axes of size 1 must not decide.
      const int64_t rank = geometry.rank();
      if (geometry.IsContiguous()) return RowMajor(rank);
      if (rank > 2 && geometry.RowStride(1)) return WithInnermost(rank, 1);
      return geometry.order();
    }
    return result_.order();
  }

  PlanStep Describe(std::string kernel, std::string implementation) const {
    return DescribeStep(operation_.nodes, std::move(kernel),
                        std::move(implementation));
  }

  const Operation& operation_;
  const EngineOptions& options_;
  WeightCache& cache_;
  ProgramBuilder& builder_;
  const Geometry& result_;
};

}  // namespace

std::optional<Program> Lower(const Dataflow& dataflow,
                             const EngineOptions& options, WeightCache& cache,
                             Declined& declined) {
  ProgramBuilder builder(dataflow);
  bool complete = true;
  for (size_t index = 0; index < dataflow.operations.size(); ++index) {
    const Operation& operation = dataflow.operations[index];
    builder.Begin(index);
    const absl::Status status = CatchExceptions([&] {
      return std::visit(Lowering(operation, options, cache, builder),
                        operation.what);
    });
    if (status.ok()) continue;
    // Going on finds the other failures, so that one more trace will do.
    complete = false;
    declined.try_emplace(operation.nodes.front(), status.message());
    for (const int output : operation.outputs) {
      builder.Allocate(output, dataflow.arrays[output].geometry.order());
    }
  }
  if (!complete) return std::nullopt;
  return std::move(builder).Finish();
}

}  // namespace graft::tuned
