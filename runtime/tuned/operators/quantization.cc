#include "graft/runtime/tuned/operators/quantization.h"

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/ops/quantization.h"
#include "graft/runtime/kernels/grouped_weights.h"
#include "graft/runtime/kernels/parallel.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/simd/range.h"

namespace graft::tuned {
namespace {

// The parameters of `coding`, with all the integers of `dtype` as bounds.
absl::StatusOr<kernels::Quantization> ReadQuantization(const Call& call,
                                                       const Coding& coding,
                                                       at::ScalarType dtype) {
  const std::optional<IntegerGrid> whole =
      IntegerGrid::Whole(ToDType(dtype).value_or(DType::kBool));
  if (!whole) return Decline("its integers do not have 8 bits");
  const auto min = static_cast<int32_t>(whole->min);
  const auto max = static_cast<int32_t>(whole->max);
  ABSL_ASSIGN_OR_RETURN(const double scale, call.Number(coding.scale, "scale"));
  ABSL_ASSIGN_OR_RETURN(const double zero_point,
                        call.Number(coding.zero_point, "zero_point"));
  if (!std::isnormal(static_cast<float>(scale)) || scale < 0 ||
      !(zero_point >= min && zero_point <= max)) {
    return Decline("its scale or zero point is out of range");
  }
  return kernels::Quantization{.scale = scale,
                               .zero_point = static_cast<int32_t>(zero_point),
                               .min = min,
                               .max = max};
}

absl::StatusOr<Operation> RecognizeQuantize(const Call& call,
                                            const Coding& coding,
                                            const at::Tensor& result) {
  ABSL_ASSIGN_OR_RETURN(Operand source,
                        call.Floats(call.Evaluate(coding.input)));
  ABSL_ASSIGN_OR_RETURN(kernels::Quantization quantization,
                        ReadQuantization(call, coding, result.scalar_type()));
  const IntegerGrid& grid = coding.encoding.grid;
  if (grid.min < quantization.min || grid.max > quantization.max ||
      grid.min > grid.max) {
    return Decline("its bounds are out of range");
  }
  quantization.min = static_cast<int32_t>(grid.min);
  quantization.max = static_cast<int32_t>(grid.max);
  return Operation{.inputs = {std::move(source)}, .quantization = quantization};
}

absl::StatusOr<Operation> RecognizeDequantize(const Call& call,
                                              const Coding& coding) {
  const at::Tensor input = call.Evaluate(coding.input).toTensor();
  Operand source = call.storages().OperandOf(input);
  ABSL_ASSIGN_OR_RETURN(source.quantization,
                        ReadQuantization(call, coding, input.scalar_type()));
  return Operation{.inputs = {std::move(source)}};
}

bool HasOneScale(const std::optional<Coding>& coding) {
  return coding && !coding->encoding.is_float() &&
         coding->encoding.granularity == Encoding::Granularity::kTensor;
}

// Its outputs are the scale, a double, and the zero point, an int64.
struct RangeKernel final : Kernel {
  explicit RangeKernel(const RangeChoice& choice)
      : min(static_cast<int32_t>(choice.encoding.grid.min)),
        max(static_cast<int32_t>(choice.encoding.grid.max)),
        smallest_scale(static_cast<float>(choice.least_scale)) {}

  absl::Status Lower(Lowering& lowering) const override;

  int32_t min;
  int32_t max;
  float smallest_scale;
};

absl::Status RangeKernel::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  const Place source = lowering.Input(0);
  const Place floats = builder.Dense(source, source.geometry.order());
  std::vector<Place> outputs;
  for (const int output : lowering.operation().outputs) {
    outputs.push_back(
        builder.Allocate(output, RowMajor(lowering.result().rank())));
  }
  builder.Emit(
      lowering.Describe("quantize", "range"), {floats}, outputs,
      [choice = *this, count = floats.geometry.count()](void* const* data) {
        const kernels::Quantization chosen =
            ChooseQuantization(static_cast<float*>(data[0]), count, choice.min,
                               choice.max, choice.smallest_scale);
        *static_cast<double*>(data[1]) = chosen.scale;
        *static_cast<int64_t*>(data[2]) = chosen.zero_point;
        return absl::OkStatus();
      });
  return absl::OkStatus();
}

struct BlockRounder final : Kernel {
  explicit BlockRounder(int64_t block_size) : block_size(block_size) {}

  absl::Status Lower(Lowering& lowering) const override;

  int64_t block_size;
};

absl::Status BlockRounder::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  const Geometry& result = lowering.result();
  const Place source =
      builder.Dense(lowering.Input(0), RowMajor(result.rank()));
  const Place output =
      builder.Allocate(lowering.output(), RowMajor(result.rank()));
  builder.Emit(lowering.Describe("quantize", "blocks"), {source}, {output},
               [size = block_size, columns = result.sizes.back(),
                count = result.count()](void* const* data) {
                 kernels::ParallelForRows(
                     count / columns, columns, [&](kernels::Range rows) {
                       for (int64_t row = rows.begin; row < rows.end; ++row) {
                         kernels::RoundInBlocks(
                             static_cast<float*>(data[0]) + row * columns,
                             columns, size,
                             static_cast<float*>(data[1]) + row * columns);
                       }
                     });
                 return absl::OkStatus();
               });
  return absl::OkStatus();
}

// `source`, without the zeros that may have been put around it, which no range
// depends on. A quantizer adds one so that a tensor without rows has a range.
Operand Unpadded(const Dataflow& dataflow, const Usage& usage,
                 const Operand& source) {
  const Operation* pad = usage.producer(source);
  if (pad == nullptr || pad->nodes.size() != 1 ||
      !source.geometry.SameAs(dataflow.arrays[source.array].geometry)) {
    return source;
  }
  const Node& node = *pad->nodes.front();
  if (node.op() != "aten.constant_pad_nd" ||
      node.arg("value").AsNumber() != 0) {
    return source;
  }
  const std::optional<std::vector<int64_t>> widths = node.arg("pad").AsInts();
  return widths && absl::c_all_of(*widths, [](int64_t n) { return n >= 0; })
             ? pad->inputs.front()
             : source;
}

}  // namespace

Recognized RecognizeQuantization(const Call& call, const at::Tensor& result) {
  if (const std::optional<Coding> coding = AsQuantize(call.node());
      HasOneScale(coding)) {
    return RecognizeQuantize(call, *coding, result);
  }
  if (const std::optional<Coding> coding = AsDequantize(call.node());
      HasOneScale(coding)) {
    return RecognizeDequantize(call, *coding);
  }
  return std::nullopt;
}

std::optional<Forecast> ForecastQuantization(const Call& call) {
  const Node& node = call.node();
  if (!IsQuantizationCall(node)) return std::nullopt;
  const Dims sizes = call.SizesOf(node.arg(size_t{0}));
  if (const std::optional<RangeChoice> choice = AsRangeChoice(node)) {
    Dims each = {1};
    if (choice->encoding.granularity == Encoding::Granularity::kRow &&
        !sizes.empty()) {
      each = sizes;
      each.back() = 1;
    }
    return Forecast{{each, each}, Forecast::Layout::kElementwise};
  }
  const std::optional<Coding> coding =
      IsQuantize(node) ? AsQuantize(node) : AsDequantize(node);
  if (!coding ||
      (coding->encoding.granularity != Encoding::Granularity::kTensor &&
       coding->encoding.granularity != Encoding::Granularity::kRow)) {
    return Forecast();
  }
  for (const Argument* parameter : {&coding->scale, &coding->zero_point}) {
    if (BroadcastSizes(sizes, call.SizesOf(*parameter)) != sizes)
      return Forecast();
  }
  return Forecast{{sizes}, Forecast::Layout::kElementwise};
}

Operation RoundingInBlocks(Operand source, int64_t block_size) {
  return {.what = std::make_shared<BlockRounder>(block_size),
          .inputs = {std::move(source)}};
}

int64_t BlockSizeOf(const Operation& operation) {
  const auto* rounder = dynamic_cast<const BlockRounder*>(operation.kernel());
  return rounder == nullptr ? 0 : rounder->block_size;
}

void TuneRangeChoice(const Dataflow& dataflow, const Usage& usage,
                     Operation& operation) {
  if (operation.As<Fallback>() == nullptr) return;
  const std::optional<RangeChoice> choice =
      AsRangeChoice(*operation.nodes.front());
  if (!choice || choice->encoding.grid.symmetric) return;
  const IntegerGrid& grid = choice->encoding.grid;
  Operand& source = operation.inputs.front();
  if (dataflow.arrays[source.array].dtype != at::kFloat || grid.min < -128 ||
      grid.min >= grid.max || grid.max > 255 || !(choice->least_scale > 0) ||
      operation.outputs.size() != 2 ||
      dataflow.arrays[operation.outputs[0]].dtype != at::kDouble ||
      dataflow.arrays[operation.outputs[1]].dtype != at::kLong) {
    return;
  }
  source = Unpadded(dataflow, usage, source);
  operation.what = std::make_shared<RangeKernel>(*choice);
}

}  // namespace graft::tuned
