// LSTM, GRU and plain recurrent layers, and their cells.

#include "graft/runtime/kernels/recurrent.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/ops/weighted_layer.h"
#include "graft/runtime/tuned/lowering/layer_kernel.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/operators/layers.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

using kernels::Cell;

// The two products of one direction of one layer.
struct Direction {
  Layer of_input;
  Layer of_state;
};

// The inputs are the sequence, the first states and an LSTM's first memories.
// The outputs are the sequence, unless it is a single cell, and then the last
// of those.
struct RecurrentKernel final : Kernel {
  int64_t units() const {
    return weights.front().of_state.weight.values.size(1);
  }
  int64_t features() const {
    return weights.front().of_input.weight.values.size(1);
  }
  size_t state_count() const { return cell == Cell::kLstm ? 2 : 1; }

  absl::Status Lower(Lowering& lowering) const override;
  bool MakesAllResults() const override { return true; }

  Cell cell = Cell::kLstm;
  bool is_cell = false;
  int64_t directions = 1;
  int64_t time_axis = 0;
  std::vector<Direction> weights;  // By layer, then direction.
};

class RecurrentLowering {
 public:
  RecurrentLowering(const RecurrentKernel& kernel, Lowering& lowering)
      : kernel_(kernel), lowering_(lowering), builder_(lowering.builder()) {
    const absl::Span<const int> outputs = lowering.operation().outputs;
    for (size_t i = 0; i < kernel.state_count(); ++i) {
      const Place first = lowering.Input(1 + i);
      const AxisOrder order = RowMajor(first.geometry.rank());
      first_.push_back(builder_.Dense(first, order));
      last_.push_back(
          builder_.Allocate(outputs[i + (kernel.is_cell ? 0 : 1)], order));
    }
  }

  void Run() {
    Place sequence = builder_.Rows(lowering_.Input(0), 2);
    const int64_t count = std::ssize(kernel_.weights);
    for (int64_t first = 0; first < count; first += kernel_.directions) {
      std::vector<Place> projected;
      for (int64_t i = first; i < first + kernel_.directions; ++i) {
        projected.push_back(Project(kernel_.weights[i].of_input, sequence));
      }
      sequence = first + kernel_.directions == count && !kernel_.is_cell
                     ? builder_.Allocate(lowering_.output(), RowMajor(3))
                     : Like(sequence, kernel_.directions * kernel_.units());
      AddSweeps(first, std::move(projected), sequence);
    }
  }

 private:
  Place Like(const Place& sequence, int64_t columns) {
    Dims sizes = sequence.geometry.sizes;
    sizes.back() = columns;
    return builder_.Temporary(at::kFloat, sizes, RowMajor(3));
  }

  // The products of all steps' inputs are one linear layer.
  Place Project(const Layer& layer, const Place& sequence) {
    const kernels::Images rows = ImagesOf(layer, sequence.format());
    Place output = Like(sequence, layer.out_channels());
    PlanStep step = lowering_.Describe("matmul", "direct");
    step.flops = 2 * rows.width * layer.size();
    builder_.Emit(std::move(step), {sequence}, {output},
                  [rows, stride = layer.out_channels(),
                   linear = OwnKernel(layer, rows, kernels::Arithmetic::kFloat,
                                      lowering_.options(),
                                      lowering_.cache())](void* const* data) {
                    kernels::Images from = rows;
                    from.data = data[0];
                    linear->Run(from, {.output = {data[1], stride}});
                    return absl::OkStatus();
                  });
    return output;
  }

  std::shared_ptr<const kernels::StateWeights> Pack(const Layer& layer) const {
    return lowering_.cache().Get<kernels::StateWeights>(
        layer, absl::StrCat("recurrent:", static_cast<int>(kernel_.cell)), [&] {
          const auto packed = std::make_shared<const kernels::StateWeights>(
              kernel_.cell, kernel_.units(),
              FloatWeights(layer).const_data_ptr<float>(), layer.bias.data());
          return WeightCache::Packed{packed, packed->packed_bytes()};
        });
  }

  // The directions of one layer, whose weights start at `first`.
  void AddSweeps(int64_t first, std::vector<Place> inputs,
                 const Place& output) {
    const int64_t time = kernel_.time_axis;
    const int64_t steps = output.geometry.sizes[time];
    const int64_t batch = output.geometry.sizes[1 - time];
    const Dims from = inputs.front().geometry.strides;
    const Dims& to = output.geometry.strides;
    const kernels::Sweep strided{
        .projected = {nullptr, from[time], from[1 - time]},
        .output = {nullptr, to[time], to[1 - time]}};
    std::vector<std::shared_ptr<const kernels::StateWeights>> packed;
    PlanStep step = lowering_.Describe("recurrent", "sweeps");
    for (int64_t i = first; i < first + kernel_.directions; ++i) {
      packed.push_back(Pack(kernel_.weights[i].of_state));
      step.flops += 2 * steps * batch * kernel_.weights[i].of_state.size();
    }
    inputs.insert(inputs.end(), first_.begin(), first_.end());
    std::vector<Place> outputs = {output};
    outputs.insert(outputs.end(), last_.begin(), last_.end());
    builder_.Emit(
        std::move(step), inputs, outputs,
        [=, units = kernel_.units(), remembers = kernel_.cell == Cell::kLstm,
         result = inputs.size()](void* const* data) {
          absl::InlinedVector<kernels::Sweep, 2> sweeps(packed.size(), strided);
          for (int64_t i = 0; i < std::ssize(sweeps); ++i) {
            const auto state = [&](size_t operand) {
              return static_cast<float*>(data[operand]) +
                     (first + i) * batch * units;
            };
            kernels::Sweep& sweep = sweeps[i];
            sweep.weights = packed[i].get();
            sweep.backwards = i == 1;
            sweep.projected.data = static_cast<float*>(data[i]);
            sweep.output.data = static_cast<float*>(data[result]) + i * units;
            sweep.first_state = state(packed.size());
            sweep.last_state = state(result + 1);
            if (!remembers) continue;
            sweep.first_memory = state(packed.size() + 1);
            sweep.last_memory = state(result + 2);
          }
          kernels::RunSweeps(sweeps, steps, batch);
          return absl::OkStatus();
        });
  }

  const RecurrentKernel& kernel_;
  Lowering& lowering_;
  ProgramBuilder& builder_;
  std::vector<Place> first_;  // The states, and then any memories.
  std::vector<Place> last_;
};

absl::Status RecurrentKernel::Lower(Lowering& lowering) const {
  RecurrentLowering(*this, lowering).Run();
  return absl::OkStatus();
}

using SharedKernel = std::shared_ptr<const RecurrentKernel>;

absl::StatusOr<SharedKernel> ReadWeights(const Call& call) {
  auto kernel = std::make_shared<RecurrentKernel>();
  const absl::string_view name = call.name();
  kernel->cell = name.starts_with("lstm")       ? Cell::kLstm
                 : name.starts_with("gru")      ? Cell::kGru
                 : name.starts_with("rnn_tanh") ? Cell::kTanh
                                                : Cell::kRelu;
  kernel->is_cell = name.ends_with("_cell");
  kernel->directions = call.Flag(call.node().arg("bidirectional")) ? 2 : 1;
  kernel->time_axis = call.Flag(call.node().arg("batch_first")) ? 1 : 0;
  const Tensors all =
      TensorsIn({call.arg("params"), call.arg("w_ih"), call.arg("w_hh"),
                 call.arg("b_ih"), call.arg("b_hh")});
  const bool biased =
      call.Flag(call.node().arg("has_biases")) || call.has("b_ih");
  const int64_t each = biased ? 4 : 2;
  const int64_t layers = kernel->is_cell ? 1 : call.arg("num_layers").toInt();
  if (all.empty() || std::ssize(all) != layers * kernel->directions * each) {
    return Decline("it projects its state, or has only some biases");
  }
  const int64_t gates = kernels::GatesOf(kernel->cell);
  const int64_t units = all[1].dim() == 2 ? all[1].size(1) : 0;
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    Dims sizes = {gates * units};
    if (i % each == 1) sizes.push_back(units);
    if (i % each == 0) {
      sizes.push_back(i < kernel->directions * each && all[0].dim() == 2
                          ? all[0].size(1)
                          : kernel->directions * units);
    }
    if (!call.storages().IsStatic(all[i]) || !IsFloat(all[i].scalar_type()) ||
        all[i].numel() == 0 || !all[i].sizes().equals(sizes)) {
      return Decline("its weights are not constant floats of the usual sizes");
    }
  }
  for (auto part = all.begin(); part != all.end(); part += each) {
    kernel->weights.push_back(
        {LayerOf({.values = part[0]}, biased ? part[2] : at::Tensor()),
         LayerOf({.values = part[1]}, biased ? part[3] : at::Tensor())});
  }
  return kernel;
}

absl::StatusOr<SharedKernel> KernelOf(const Call& call) {
  return call.Derived<SharedKernel>(
      {&call.node().arg(size_t{0}), &call.node().arg(1)},
      [&] { return ReadWeights(call); });
}

// The sizes of the results, if those of the operands agree.
Forecast SizesOfResults(const Call& call, const RecurrentKernel& kernel) {
  Dims sequence = call.SizesOf(call.node().arg(size_t{0}));
  if (std::ssize(sequence) != (kernel.is_cell ? 2 : 3) ||
      sequence.back() != kernel.features()) {
    return {};
  }
  Forecast forecast;
  Dims state = {sequence.front(), kernel.units()};
  if (!kernel.is_cell) {
    state = {std::ssize(kernel.weights), sequence[1 - kernel.time_axis],
             kernel.units()};
    sequence.back() = kernel.directions * kernel.units();
    forecast.sizes.push_back(sequence);
  }
  const Tensors states = TensorsIn({call.arg(1)});
  for (const at::Tensor& given : states) {
    if (!given.sizes().equals(state) || states.size() != kernel.state_count())
      return {};
    forecast.sizes.push_back(state);
  }
  return forecast;
}

bool Recurs(const Call& call) {
  const std::optional<WeightedLayer> layer = AsWeightedLayer(call.node());
  return layer && layer->is(WeightedLayer::Kind::kRecurrent);
}

}  // namespace

std::optional<Forecast> ForecastRecurrent(const Call& call) {
  if (!Recurs(call)) return std::nullopt;
  const absl::StatusOr<SharedKernel> kernel = KernelOf(call);
  return kernel.ok() ? SizesOfResults(call, **kernel) : Forecast();
}

Recognized RecognizeRecurrent(const Call& call, const at::Tensor& /*result*/) {
  if (!Recurs(call)) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const SharedKernel kernel, KernelOf(call));
  if (SizesOfResults(call, *kernel).sizes.size() !=
      call.node().results().size()) {
    return Decline("its input or its state has an unusual shape");
  }
  Operation operation{.what = kernel};
  for (const at::Tensor& tensor :
       TensorsIn({call.arg(size_t{0}), call.arg(1)})) {
    ABSL_ASSIGN_OR_RETURN(operation.inputs.emplace_back(), call.Floats(tensor));
  }
  Geometry& sequence = operation.inputs.front().geometry;
  if (kernel->is_cell) sequence = sequence.WithAxis(0);
  return operation;
}

}  // namespace graft::tuned
