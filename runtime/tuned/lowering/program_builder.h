#ifndef GRAFT_RUNTIME_TUNED_LOWERING_PROGRAM_BUILDER_H_
#define GRAFT_RUNTIME_TUNED_LOWERING_PROGRAM_BUILDER_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/lowering/program.h"
#include "graft/runtime/tuned/plan.h"
#include "graft/runtime/tuned/simd/format.h"

namespace graft::tuned {

// Where a tensor really is.
struct Place {
  Format format() const;

  int buffer = 0;
  at::ScalarType dtype = at::kFloat;
  Geometry geometry = {};
  std::optional<kernels::Quantization> quantization = {};  // See Operand.
};

// Adds the operators and the layers of `nodes`, whose work it does, to `step`.
void NameNodes(absl::Span<const Node* const> nodes, PlanStep& step);

// Decides where the arrays of a dataflow live, as its operations become steps,
// in order. An array stays in the layout that its kernel likes, and is copied
// only for a reader that cannot take that.
class ProgramBuilder {
 public:
  // Unless it `describes`, the plan of a step has no names and no operands.
  ProgramBuilder(const Dataflow& dataflow, bool describes);

  const Dataflow& dataflow() const { return dataflow_; }
  // Makes dataflow().operations[index] the one at hand.
  void Begin(size_t index) { current_ = index; }

  // A step of `kernel` that does the work of the operation at hand.
  PlanStep Describe(std::string kernel, std::string implementation) const;

  // Where `operand` is, if strides can express that. Floats may be stored in
  // another width than their array's.
  std::optional<Place> FindAsItLies(const Operand& operand);
  // These add a step if they must.
  Place Find(const Operand& operand);
  // With a stride of 1 along `axis`. A copy serves later readers too.
  Place FindAlong(const Operand& operand, int64_t axis);
  // With floats in float32, or in bfloat16 for Array::in_bfloat16.
  Place FindWide(const Operand& operand);
  // In `dtype`, which is the place's own or another width of floats.
  Place As(at::ScalarType dtype, const Place& place);
  Place Dense(const Place& place, const AxisOrder& order);
  // With `axis` dense and the others evenly spaced; see Geometry::RowStride().
  Place Rows(const Place& place, int64_t axis);
  Place Dequantized(const Place& place);

  Place Temporary(at::ScalarType dtype, absl::Span<const int64_t> sizes,
                  const AxisOrder& order);

  // A place, in `order`, for the first result of the operation at hand. It is
  // one of `overwritable` if that dies here and clashes with no other of
  // `read`, or the result's part of a concatenation, whose rows have gaps.
  Place Result(const AxisOrder& order,
               absl::Span<const Place> overwritable = {},
               absl::Span<const Place> read = {});
  // A dense place for `array`, unless it has one. By default its elements are
  // of Array::stored_dtype().
  Place Allocate(int array, const AxisOrder& order,
                 std::optional<at::ScalarType> dtype = std::nullopt);
  // From now on `array` is found at `place`.
  void Settle(int array, Place place);

  // The operation at hand is about to write the input that its first operand is
  // a view of. Moves what is still needed of that elsewhere, and returns where
  // the view was.
  Place Vacate();

  // `function` is given the inputs, then the outputs, then any scratch memory.
  void Emit(PlanStep plan, absl::Span<const Place> inputs,
            absl::Span<const Place> outputs, StepFunction function,
            size_t scratch_bytes = 0);
  // The last step runs LibTorch or oneDNN.
  void MarkForeign() { program_.steps.back().opens_regions = true; }
  void EmitCopy(PlanStep plan, const Place& from, const Place& to);
  void EmitPointwise(PlanStep plan, absl::Span<const Place> inputs,
                     const Place& output, std::vector<Stage> stages);

  // Puts the arrays that escape into tensors of their own.
  Program Finish() &&;

 private:
  // Where an array would best be made: inside the result of a concatenation.
  struct Part {
    int whole = 0;
    int64_t axis = 0;
    int64_t start = 0;
  };
  struct ArrayState {
    std::optional<Place> place;
    std::vector<Place> copies;  // In the other layouts that readers needed.
    std::optional<Part> part;
    const Operation* producer = nullptr;
    size_t last_read = 0;
  };

  void NoteParts(const Operation& concat);
  int AddBuffer(Program::Buffer buffer);
  const Place& PlaceOf(int array);
  Place Reordered(const Place& place, const AxisOrder& order,
                  const Operation* owner);
  std::optional<Place> ViewOf(const Place& place, const Operand& operand) const;
  const Place& AddCopy(int array, const AxisOrder& order);
  PlanStep DescribeReorder(const Operation* owner) const;
  std::optional<Place> PartOfWhole(int array, const AxisOrder& order);
  bool CanOverwrite(const Place& place, absl::Span<const Place> read) const;
  void Export(int array);

  const Dataflow& dataflow_;
  const bool describes_;
  Program program_;
  std::vector<ArrayState> arrays_;
  // For each buffer: the last operation that needs what it holds now.
  std::vector<size_t> needed_until_;
  // For each buffer of an input: the arrays that are found in it.
  absl::flat_hash_map<int, std::vector<int>> residents_;
  size_t current_ = 0;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_LOWERING_PROGRAM_BUILDER_H_
