#ifndef GRAFT_RUNTIME_TUNED_LOWERING_PROGRAM_H_
#define GRAFT_RUNTIME_TUNED_LOWERING_PROGRAM_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <functional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/runtime/tuned/dataflow/geometry.h"
#include "graft/runtime/tuned/lowering/journal.h"
#include "graft/runtime/tuned/plan.h"

namespace graft::tuned {

// Runs a kernel on the first elements of its operands. After those, `data` has
// the call's Journal, for a step that writes an input. Thread-safe.
using StepFunction = std::function<absl::Status(void* const* data)>;

// Kernels in order, with a place in memory for each operand. Immutable once it
// is built, so that calls share it.
struct Program {
  struct Buffer {
    PlanBuffer plan = {};
    int input = 0;             // Of kInput: which of the tensors.
    at::Tensor constant = {};  // Of kConstant.
    // Of kOutput: the tensor to allocate, and the array that it is.
    at::ScalarType dtype = at::kFloat;
    Geometry geometry = {};
    int array = 0;
  };

  struct Address {
    int buffer = 0;
    size_t bytes = 0;
  };

  struct Step {
    PlanStep plan = {};
    absl::InlinedVector<Address, 4> operands = {};
    StepFunction function = {};
    bool opens_regions = false;  // Of OpenMP, as LibTorch and oneDNN do.
  };

  using StepObserver = absl::FunctionRef<void(size_t step)>;

  // Returns a tensor for each buffer of kOutput, by `array`. `arena` has
  // `arena_bytes`, on a cache line's boundary.
  absl::StatusOr<std::vector<at::Tensor>> Run(
      absl::Span<const at::Tensor> inputs, void* arena, Journal& journal,
      StepObserver after_step) const;

  std::vector<Buffer> buffers = {};
  std::vector<Step> steps = {};
  size_t arena_bytes = 0;
  size_t arrays = 0;
};

// Gives each buffer of kArena an offset, such that two overlap only if no step
// needs both, and sets `arena_bytes`.
void LayOutArena(Program& program);

// Then notes, for each buffer, those that were the last to hold its memory.
void NoteReuse(Program& program);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_LOWERING_PROGRAM_H_
