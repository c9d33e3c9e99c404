#include "graft/runtime/tuned/dataflow/dataflow.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/algorithm/container.h"

namespace graft::tuned {

std::vector<int> Operation::InputsAlong(const Geometry& result,
                                        int64_t axis) const {
  if (kernel() != nullptr) return kernel()->InputsAlong(*this, result, axis);
  const auto* concat = As<Concat>();
  if (As<Pointwise>() != nullptr || As<Copy>() != nullptr ||
      (concat != nullptr && concat->axis != axis)) {
    const AxisOrder all = RowMajor(std::ssize(inputs));
    return {all.begin(), all.end()};
  }
  const auto* layer = As<Layer>();
  if (layer == nullptr || axis >= layer->channel_axis(result.rank())) return {};
  std::vector<int> along = {0};
  if (layer->gate_input) along.push_back(*layer->gate_input);
  for (const Stage& stage : stages) {
    if (stage.has_input()) along.push_back(stage.input);
  }
  return along;
}

Operand Dataflow::AddComputed(at::ScalarType dtype, const Dims& sizes) {
  return Whole(
      Add({.dtype = dtype,
           .geometry = Geometry::Dense(sizes, RowMajor(std::ssize(sizes)))}));
}

Operand Dataflow::AddConstant(const at::Tensor& tensor) {
  Geometry geometry = GeometryOf(tensor);
  geometry.offset = 0;
  return Whole(Add({.kind = Array::Kind::kConstant,
                    .dtype = tensor.scalar_type(),
                    .geometry = std::move(geometry),
                    .constant = tensor}));
}

at::Tensor Dataflow::ConstantView(const Operand& operand) const {
  const at::Tensor& whole = arrays[operand.array].constant;
  return whole.as_strided(operand.geometry.sizes, operand.geometry.strides,
                          whole.storage_offset() + operand.geometry.offset);
}

Geometry GeometryOf(const at::Tensor& tensor) {
  return {.sizes = Dims(tensor.sizes().begin(), tensor.sizes().end()),
          .strides = Dims(tensor.strides().begin(), tensor.strides().end()),
          .offset = tensor.storage_offset()};
}

bool SameMeaning(const std::optional<kernels::Quantization>& from,
                 const std::optional<kernels::Quantization>& to) {
  if (!from || !to) return !from && !to;
  return from->scale == to->scale && from->zero_point == to->zero_point &&
         from->min >= to->min && from->max <= to->max;
}

void RemoveDeadOperations(Dataflow& dataflow) {
  std::vector<bool> needed;
  for (const Array& array : dataflow.arrays) {
    needed.push_back(array.escapes || array.kind == Array::Kind::kInput);
  }
  const auto is_dead = [&](const Operation& operation) {
    return absl::c_none_of(operation.outputs,
                           [&](int array) { return needed[array]; });
  };
  for (const Operation& operation : std::views::reverse(dataflow.operations)) {
    if (is_dead(operation)) continue;
    for (const Operand& input : operation.inputs) needed[input.array] = true;
  }
  std::erase_if(dataflow.operations, is_dead);
}

}  // namespace graft::tuned
