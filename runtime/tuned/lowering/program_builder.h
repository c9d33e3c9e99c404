#ifndef GRAFT_RUNTIME_TUNED_LOWERING_PROGRAM_BUILDER_H_
#define GRAFT_RUNTIME_TUNED_LOWERING_PROGRAM_BUILDER_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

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

// A step of `kernel` that does the work of `nodes`.
PlanStep DescribeStep(absl::Span<const Node* const> nodes, std::string kernel,
                      std::string implementation);

// Decides where the arrays of a dataflow live, as its operations become steps,
// in order. An array stays in the layout that its kernel likes, and is copied
// only for a reader that cannot take that.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(const Dataflow& dataflow);

  const Dataflow& dataflow() const { return dataflow_; }
  // Makes dataflow().operations[index] the one at hand.
  void Begin(size_t index) { current_ = index; }

  // These add a step if they must.
  Place Find(const Operand& operand);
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
  // A dense place for `array`, unless it has one.
  Place Allocate(int array, const AxisOrder& order);
  // From now on `array` is found at `place`.
  void Settle(int array, Place place);

  // `function` is given the inputs, then the outputs, then any scratch memory.
  void Emit(PlanStep plan, absl::Span<const Place> inputs,
            absl::Span<const Place> outputs, StepFunction function,
            size_t scratch_bytes = 0);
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
    std::optional<Place> as_interpreted;  // A copy, once a reader needed one.
    std::optional<Part> part;
    const Operation* producer = nullptr;
    size_t last_read = 0;
  };

  void NoteParts(const Operation& concat);
  int AddBuffer(Program::Buffer buffer);
  const Place& PlaceOf(int array);
  Place Reordered(const Place& place, const AxisOrder& order,
                  const Operation* owner);
  std::optional<Place> PartOfWhole(int array, const AxisOrder& order);
  bool CanOverwrite(const Place& place, absl::Span<const Place> read) const;
  void Export(int array);

  const Dataflow& dataflow_;
  Program program_;
  std::vector<ArrayState> arrays_;
  // For each buffer: the last operation that needs what it holds now.
  std::vector<size_t> needed_until_;
  size_t current_ = 0;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_LOWERING_PROGRAM_BUILDER_H_
