// A Layer on one of graft's own kernels, as all or a part of a step.

#ifndef GRAFT_RUNTIME_TUNED_OPERATORS_OWN_LAYER_H_
#define GRAFT_RUNTIME_TUNED_OPERATORS_OWN_LAYER_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/lowering/lowering.h"

namespace graft::tuned {

// The arithmetic that `operation`, a Layer, asks for.
kernels::Arithmetic ArithmeticOf(const Operation& operation);

// Its part of the step at hand.
PlanStep DescribeLayer(const Operation& operation, std::string implementation,
                       kernels::Arithmetic arithmetic,
                       const ProgramBuilder& builder);

// What becomes of a layer's sums, whichever kernel makes them.
struct LayerEnding {
  LayerEnding(const Operation& operation, ProgramBuilder& builder);

  // Without data. It points to `gains`.
  kernels::Epilogue Into(const Place& output) const;

  int64_t channel_axis;  // Of the result.
  AxisOrder order;
  std::optional<Place> residual;
  kernels::Activation activation;
  std::shared_ptr<std::vector<float>> gains;
};

class OwnLayer {
 public:
  static constexpr int kNoOperand = -1;

  // Nothing if no kernel of graft's takes it. `source` is then moved into rows
  // if the kernel needs that.
  static std::optional<OwnLayer> Create(const Operation& operation,
                                        Place& source,
                                        kernels::Arithmetic arithmetic,
                                        Lowering& lowering);

  const kernels::Convolution& kernel() const { return *kernel_; }

  // Appends to a step's `inputs` what it reads beside its source.
  void AddInputs(const Operation& operation, const LayerEnding& ending,
                 ProgramBuilder& builder, std::vector<Place>& inputs);
  // `source` and `result` index the step's operands.
  void Connect(int source, int result, const LayerEnding& ending,
               const Place& output);

  kernels::BoundLayer Bind(void* const* data) const;

 private:
  std::shared_ptr<const kernels::Convolution> kernel_;
  std::shared_ptr<const std::vector<float>> gains_;
  kernels::BoundLayer unbound_;
  int source_ = kNoOperand;
  int residual_ = kNoOperand;
  int gate_ = kNoOperand;
  int range_ = kNoOperand;  // The scale, and after it the zero point.
  int result_ = kNoOperand;
  std::array<at::ScalarType, 2> range_dtypes_ = {};
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_OWN_LAYER_H_
