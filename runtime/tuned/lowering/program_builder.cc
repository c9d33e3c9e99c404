#include "graft/runtime/tuned/lowering/program_builder.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/algorithm/container.h"
#include "graft/ir/layers.h"
#include "graft/model/constants.h"
#include "graft/runtime/tuned/simd/copy.h"
#include "graft/runtime/tuned/simd/pointwise.h"

namespace graft::tuned {
namespace {

constexpr size_t kForever = std::numeric_limits<size_t>::max();
constexpr int kUntouched = -1;

size_t BytesOf(at::ScalarType dtype, const Geometry& geometry) {
  return geometry.count() * c10::elementSize(dtype);
}

PlanTensor DescribePlace(const Place& place) {
  const Geometry& geometry = place.geometry;
  const std::optional<DType> dtype = ToDType(place.dtype);
  const bool channels_last =
      geometry.rank() > 2 &&
      geometry.IsDense(WithInnermost(geometry.rank(), 1));
  return {.type = dtype ? Type::Tensor(*dtype, geometry.sizes).ToString() : "",
          .layout = geometry.IsContiguous() ? "contiguous"
                    : channels_last         ? "channels_last"
                                            : "strided",
          .buffer = place.buffer};
}

// Whether `view_axis` of `view` walks along `axis` of `array`.
bool Spans(const Geometry& view, int64_t view_axis, const Geometry& array,
           int64_t axis) {
  const int64_t stride = view.strides[view_axis];
  return array.sizes[axis] > 1 && view.sizes[view_axis] > 1 &&
         array.strides[axis] < stride * view.sizes[view_axis] &&
         stride < array.strides[axis] * array.sizes[axis];
}

// An order for `array` in which `view` has strides: if it can, one with
// `view_axis` innermost.
AxisOrder OrderFor(const Geometry& view, int64_t view_axis,
                   const Geometry& array) {
  AxisOrder order = array.order();
  absl::c_stable_partition(order, [&](int64_t axis) {
    return !Spans(view, view_axis, array, axis);
  });
  return Restride(view, array, Geometry::Dense(array.sizes, order))
             ? order
             : array.order();
}

}  // namespace

Format Place::format() const {
  return {.geometry = geometry,
          .element = dtype == at::kByte       ? kernels::Element::kUint8
                     : dtype == at::kChar     ? kernels::Element::kInt8
                     : dtype == at::kBFloat16 ? kernels::Element::kBfloat16
                     : dtype == at::kHalf     ? kernels::Element::kFloat16
                                              : kernels::Element::kFloat,
          .quantization = quantization.value_or(kernels::Quantization())};
}

void NameNodes(absl::Span<const Node* const> nodes, PlanStep& step) {
  step.layers = MergedLayers(nodes);
  for (const Node* node : nodes) step.operators.emplace_back(node->op());
}

ProgramBuilder::ProgramBuilder(const Dataflow& dataflow, bool describes)
    : dataflow_(dataflow),
      describes_(describes),
      arrays_(dataflow.arrays.size()) {
  program_.buffers.reserve(dataflow.arrays.size());
  program_.steps.reserve(dataflow.operations.size() + 1);
  for (size_t index = 0; index < dataflow.operations.size(); ++index) {
    const Operation& operation = dataflow.operations[index];
    for (const Operand& input : operation.inputs) {
      arrays_[input.array].last_read = index;
    }
    for (const int output : operation.outputs) {
      arrays_[output].producer = &operation;
    }
    if (operation.As<Concat>() != nullptr) NoteParts(operation);
  }
  for (size_t array = 0; array < arrays_.size(); ++array) {
    if (dataflow.arrays[array].escapes) arrays_[array].last_read = kForever;
  }
}

PlanStep ProgramBuilder::Describe(std::string kernel,
                                  std::string implementation) const {
  PlanStep step{.kernel = std::move(kernel),
                .implementation = std::move(implementation)};
  if (describes_) NameNodes(dataflow_.operations[current_].nodes, step);
  return step;
}

PlanStep ProgramBuilder::DescribeReorder(const Operation* owner) const {
  PlanStep step{.kind = PlanStep::Kind::kReorder,
                .kernel = "reorder",
                .implementation = "copy"};
  if (describes_ && owner != nullptr) step.layers = MergedLayers(owner->nodes);
  return step;
}

void ProgramBuilder::NoteParts(const Operation& concat) {
  Part part{.whole = concat.outputs.front(), .axis = concat.As<Concat>()->axis};
  for (const Operand& input : concat.inputs) {
    const Array& array = dataflow_.arrays[input.array];
    ArrayState& state = arrays_[input.array];
    if (!state.part && input.geometry.SameAs(array.geometry) &&
        array.stored_dtype() == dataflow_.arrays[part.whole].stored_dtype() &&
        SameMeaning(input.quantization, concat.quantization)) {
      state.part = part;
    }
    part.start += input.geometry.sizes[part.axis];
  }
}

int ProgramBuilder::AddBuffer(Program::Buffer buffer) {
  buffer.plan.first_step = kUntouched;
  program_.buffers.push_back(std::move(buffer));
  needed_until_.push_back(current_);
  return static_cast<int>(program_.buffers.size()) - 1;
}

const Place& ProgramBuilder::PlaceOf(int index) {
  std::optional<Place>& place = arrays_[index].place;
  if (!place) {
    const Array& array = dataflow_.arrays[index];
    const PlanBuffer::Kind kind = array.kind == Array::Kind::kInput
                                      ? PlanBuffer::Kind::kInput
                                      : PlanBuffer::Kind::kConstant;
    const int buffer = AddBuffer(
        {.plan = {.kind = kind, .bytes = BytesOf(array.dtype, array.geometry)},
         .input = array.input,
         .constant = array.constant});
    Settle(index, {buffer, array.dtype, array.geometry});
  }
  return *place;
}

std::optional<Place> ProgramBuilder::ViewOf(const Place& place,
                                            const Operand& operand) const {
  const Array& array = dataflow_.arrays[operand.array];
  std::optional<Geometry> geometry =
      array.kind != Array::Kind::kComputed ||
              place.geometry.SameAs(array.geometry)
          ? operand.geometry
          : Restride(operand.geometry, array.geometry, place.geometry);
  if (!geometry) return std::nullopt;
  return Place{place.buffer, place.dtype, *std::move(geometry),
               operand.quantization};
}

const Place& ProgramBuilder::AddCopy(int array, const AxisOrder& order) {
  ArrayState& state = arrays_[array];
  state.copies.push_back(Reordered(*state.place, order, state.producer));
  needed_until_[state.copies.back().buffer] = state.last_read;
  return state.copies.back();
}

std::optional<Place> ProgramBuilder::FindAsItLies(const Operand& operand) {
  std::optional<Place> view = ViewOf(PlaceOf(operand.array), operand);
  for (const Place& copy : arrays_[operand.array].copies) {
    if (!view) view = ViewOf(copy, operand);
  }
  return view;
}

Place ProgramBuilder::Find(const Operand& operand) {
  if (std::optional<Place> place = FindAsItLies(operand))
    return *std::move(place);
  const Geometry& view = operand.geometry;
  const Geometry& array = dataflow_.arrays[operand.array].geometry;
  const Dims& strides = PlaceOf(operand.array).geometry.strides;
  // What is innermost stays so, as the channels do through a shuffle.
  AxisOrder order = array.order();
  for (int64_t axis = 0; axis < array.rank(); ++axis) {
    for (int64_t seen = 0; strides[axis] == 1 && seen < view.rank(); ++seen) {
      if (Spans(view, seen, array, axis)) order = OrderFor(view, seen, array);
    }
  }
  return ViewOf(AddCopy(operand.array, order), operand).value();
}

Place ProgramBuilder::FindAlong(const Operand& operand, int64_t axis) {
  Place place = Find(operand);
  const Array& array = dataflow_.arrays[operand.array];
  if (place.geometry.strides[axis] == 1) return place;
  if (array.kind != Array::Kind::kComputed ||
      operand.geometry.strides[axis] != 1) {
    return Rows(place, axis);
  }
  for (const Place& copy : arrays_[operand.array].copies) {
    std::optional<Place> view = ViewOf(copy, operand);
    if (view && view->geometry.strides[axis] == 1) return *std::move(view);
  }
  return ViewOf(AddCopy(operand.array, array.geometry.order()), operand)
      .value();
}

Place ProgramBuilder::FindWide(const Operand& operand) {
  const Array& array = dataflow_.arrays[operand.array];
  if (array.kind == Array::Kind::kConstant && IsHalf(array.dtype) &&
      !operand.geometry.Repeats()) {
    at::Tensor wide = dataflow_.ConstantView(operand).to(at::kFloat);
    Geometry geometry = GeometryOf(wide);
    const size_t bytes = wide.nbytes();
    return {AddBuffer(
                {.plan = {.kind = PlanBuffer::Kind::kConstant, .bytes = bytes},
                 .constant = std::move(wide)}),
            at::kFloat, std::move(geometry)};
  }
  const Place place = Find(operand);
  return IsHalf(place.dtype) && !array.in_bfloat16 ? As(at::kFloat, place)
                                                   : place;
}

Place ProgramBuilder::As(at::ScalarType dtype, const Place& place) {
  if (place.dtype == dtype) return place;
  Place once = place;  // Without what it repeats.
  for (int64_t axis = 0; axis < once.geometry.rank(); ++axis) {
    if (once.geometry.strides[axis] == 0) once.geometry.sizes[axis] = 1;
  }
  Place converted =
      Temporary(dtype, once.geometry.sizes, once.geometry.order());
  EmitPointwise(DescribeReorder(&dataflow_.operations[current_]), {once},
                converted, {});
  converted.geometry = converted.geometry.BroadcastTo(place.geometry.sizes);
  return converted;
}

Place ProgramBuilder::Vacate() {
  const Operation& operation = dataflow_.operations[current_];
  const Place whole = PlaceOf(operation.inputs.front().array);
  const Place target = Find(operation.inputs.front());
  for (const int resident : std::exchange(residents_[whole.buffer], {})) {
    const bool is_read = std::any_of(
        operation.inputs.begin() + 1, operation.inputs.end(),
        [&](const Operand& input) { return input.array == resident; });
    if (!is_read && arrays_[resident].last_read <= current_) continue;
    Settle(resident,
           Reordered(*arrays_[resident].place,
                     dataflow_.arrays[resident].geometry.order(), &operation));
  }
  Settle(operation.outputs.front(), whole);
  return target;
}

Place ProgramBuilder::Reordered(const Place& place, const AxisOrder& order,
                                const Operation* owner) {
  Place copy = Temporary(place.dtype, place.geometry.sizes, order);
  copy.quantization = place.quantization;
  EmitCopy(DescribeReorder(owner), place, copy);
  return copy;
}

Place ProgramBuilder::Dense(const Place& place, const AxisOrder& order) {
  if (place.geometry.IsDense(order)) return place;
  return Reordered(place, order, &dataflow_.operations[current_]);
}

Place ProgramBuilder::Rows(const Place& place, int64_t axis) {
  if (place.geometry.RowStride(axis)) return place;
  return Dense(place, WithInnermost(place.geometry.rank(), axis));
}

Place ProgramBuilder::Dequantized(const Place& place) {
  if (!place.quantization) return place;
  const Place floats =
      Temporary(at::kFloat, place.geometry.sizes, place.geometry.order());
  EmitPointwise({.kernel = "dequantize"}, {place}, floats, {});
  return floats;
}

Place ProgramBuilder::Temporary(at::ScalarType dtype,
                                absl::Span<const int64_t> sizes,
                                const AxisOrder& order) {
  Geometry geometry = Geometry::Dense(sizes, order);
  const int buffer = AddBuffer({.plan = {.bytes = BytesOf(dtype, geometry)}});
  return {buffer, dtype, std::move(geometry)};
}

void ProgramBuilder::Settle(int array, Place place) {
  size_t& until = needed_until_[place.buffer];
  until = std::max(until, arrays_[array].last_read);
  if (program_.buffers[place.buffer].plan.kind == PlanBuffer::Kind::kInput) {
    residents_[place.buffer].push_back(array);
  }
  place.quantization.reset();
  arrays_[array].place = std::move(place);
}

Place ProgramBuilder::Allocate(int index, const AxisOrder& order,
                               std::optional<at::ScalarType> dtype) {
  const Array& array = dataflow_.arrays[index];
  if (!arrays_[index].place) {
    Settle(index, Temporary(dtype.value_or(array.stored_dtype()),
                            array.geometry.sizes, order));
  }
  return *arrays_[index].place;
}

std::optional<Place> ProgramBuilder::PartOfWhole(int array,
                                                 const AxisOrder& order) {
  // A whole may be a part in turn. The outermost one gets the buffer.
  std::vector<int> chain = {array};
  while (!arrays_[chain.back()].place) {
    const std::optional<Part>& part = arrays_[chain.back()].part;
    if (!part || order.back() != part->axis) break;
    chain.push_back(part->whole);
  }
  if (chain.size() == 1) return std::nullopt;
  Place place = Allocate(chain.back(), order);
  if (!place.geometry.RowStride(order.back()) ||
      order != WithInnermost(place.geometry.rank(), order.back())) {
    return std::nullopt;
  }
  for (auto inner = chain.rbegin() + 1; inner != chain.rend(); ++inner) {
    const Part& part = *arrays_[*inner].part;
    place.geometry = place.geometry.Narrowed(
        part.axis, part.start,
        dataflow_.arrays[*inner].geometry.sizes[part.axis]);
    Settle(*inner, place);
  }
  return place;
}

bool ProgramBuilder::CanOverwrite(const Place& place,
                                  absl::Span<const Place> read) const {
  return program_.buffers[place.buffer].plan.kind == PlanBuffer::Kind::kArena &&
         needed_until_[place.buffer] <= current_ &&
         absl::c_all_of(read, [&](const Place& other) {
           return other.buffer != place.buffer ||
                  other.geometry.SameAs(place.geometry);
         });
}

Place ProgramBuilder::Result(const AxisOrder& order,
                             absl::Span<const Place> overwritable,
                             absl::Span<const Place> read) {
  const Operation& operation = dataflow_.operations[current_];
  const int index = operation.outputs.front();
  const Array& array = dataflow_.arrays[index];
  std::optional<Place> place = PartOfWhole(index, order);
  for (const Place& candidate : overwritable) {
    if (!place && candidate.dtype == array.stored_dtype() &&
        candidate.geometry.IsDense(order) && CanOverwrite(candidate, read)) {
      place = candidate;
    }
  }
  if (!place) place = Allocate(index, order);
  Settle(index, *place);
  place->quantization = operation.quantization;
  return *place;
}

void ProgramBuilder::Emit(PlanStep plan, absl::Span<const Place> inputs,
                          absl::Span<const Place> outputs,
                          StepFunction function, size_t scratch_bytes) {
  const int index = static_cast<int>(program_.steps.size());
  Program::Step step{.plan = std::move(plan), .function = std::move(function)};
  const auto touch = [&](int buffer, size_t bytes) {
    PlanBuffer& touched = program_.buffers[buffer].plan;
    if (touched.first_step == kUntouched) touched.first_step = index;
    touched.last_step = index;
    step.operands.push_back({buffer, bytes});
  };
  for (const auto& [places, described] :
       {std::pair(inputs, &step.plan.inputs),
        std::pair(outputs, &step.plan.outputs)}) {
    for (const Place& place : places) {
      touch(place.buffer,
            place.geometry.offset * c10::elementSize(place.dtype));
      if (describes_) described->push_back(DescribePlace(place));
    }
  }
  if (scratch_bytes > 0)
    touch(AddBuffer({.plan = {.bytes = scratch_bytes}}), 0);
  step.plan.in_place = absl::c_any_of(inputs, [&](const Place& input) {
    return input.buffer == outputs.front().buffer &&
           input.geometry.SameAs(outputs.front().geometry);
  });
  program_.steps.push_back(std::move(step));
}

void ProgramBuilder::EmitCopy(PlanStep plan, const Place& from,
                              const Place& to) {
  Emit(std::move(plan), {from}, {to},
       [kernel = CopyKernel(from.geometry, to.geometry,
                            c10::elementSize(from.dtype))](void* const* data) {
         kernel.Run(data[0], data[1]);
         return absl::OkStatus();
       });
}

void ProgramBuilder::EmitPointwise(PlanStep plan,
                                   absl::Span<const Place> inputs,
                                   const Place& output,
                                   std::vector<Stage> stages) {
  std::vector<Format> formats;
  for (const Place& input : inputs) formats.push_back(input.format());
  formats.push_back(output.format());
  plan.implementation = "pointwise";
  Emit(std::move(plan), inputs, {output},
       [kernel = PointwiseKernel(std::move(formats), std::move(stages))](
           void* const* data) {
         kernel.Run(data);
         return absl::OkStatus();
       });
}

void ProgramBuilder::Export(int index) {
  const Array& array = dataflow_.arrays[index];
  Place place = As(array.dtype, PlaceOf(index));
  const PlanBuffer& home = program_.buffers[place.buffer].plan;
  if (home.kind != PlanBuffer::Kind::kArena ||
      home.bytes != BytesOf(array.dtype, array.geometry) ||
      !place.geometry.SameAs(array.geometry)) {
    place = Reordered(place, array.geometry.order(), arrays_[index].producer);
  }
  Program::Buffer& buffer = program_.buffers[place.buffer];
  buffer.plan.kind = PlanBuffer::Kind::kOutput;
  buffer.dtype = array.dtype;
  buffer.geometry = array.geometry;
  buffer.array = index;
}

Program ProgramBuilder::Finish() && {
  for (int array = 0; array < std::ssize(arrays_); ++array) {
    if (!dataflow_.arrays[array].escapes) continue;
    Export(array);
    program_.arrays = array + 1;
  }
  for (Program::Buffer& buffer : program_.buffers) {
    if (buffer.plan.first_step == kUntouched) buffer.plan.bytes = 0;
  }
  LayOutArena(program_);
  if (describes_) NoteReuse(program_);
  return std::move(program_);
}

}  // namespace graft::tuned
