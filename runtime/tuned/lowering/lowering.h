#ifndef GRAFT_RUNTIME_TUNED_LOWERING_LOWERING_H_
#define GRAFT_RUNTIME_TUNED_LOWERING_LOWERING_H_

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/lowering/program_builder.h"
#include "graft/runtime/tuned/lowering/weight_cache.h"
#include "graft/runtime/tuned/options.h"

namespace graft::tuned {

// What a family of operators needs to turn the operation at hand into steps.
class Lowering {
 public:
  Lowering(const Operation& operation, const EngineOptions& options,
           WeightCache& cache, ProgramBuilder& builder)
      : operation_(operation),
        options_(options),
        cache_(cache),
        builder_(builder) {}

  const Operation& operation() const { return operation_; }
  const EngineOptions& options() const { return options_; }
  WeightCache& cache() const { return cache_; }
  ProgramBuilder& builder() const { return builder_; }

  // The first result: its array, and its layout on the interpreter.
  int output() const { return operation_.outputs.front(); }
  const Geometry& result() const {
    return builder_.dataflow().arrays[output()].geometry;
  }

  // See ProgramBuilder::FindWide().
  Place Input(size_t index) const {
    return builder_.FindWide(operation_.inputs[index]);
  }
  std::vector<Place> Inputs() const;
  // For a kernel that reads floats of any width.
  std::vector<Place> InputsAsStored() const;
  // The order of the first of Inputs() that a kernel laid out and that is not
  // broadcast; else the interpreter's.
  AxisOrder OrderLike(absl::Span<const Place> inputs) const;

  PlanStep Describe(std::string kernel, std::string implementation) const {
    return builder_.Describe(std::move(kernel), std::move(implementation));
  }

 private:
  const Operation& operation_;
  const EngineOptions& options_;
  WeightCache& cache_;
  ProgramBuilder& builder_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_LOWERING_LOWERING_H_
