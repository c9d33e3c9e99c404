#ifndef GRAFT_RUNTIME_JITTER_H_
#define GRAFT_RUNTIME_JITTER_H_

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <cstdint>

#include "graft/runtime/interpreter.h"

namespace graft {

// One unit in the last place of 1 for float16 and bfloat16, and else 0.
double HalfPrecisionUnit(at::ScalarType dtype);

// Moves the floats of a call at random, by about what another order of rounding
// would. How far the outputs then move shows which of them rounding decides,
// such as a sum that is small because its terms cancel.
class Jitter : public Watcher {
 public:
  // `model` is the one that is called. The global generator is not drawn from.
  Jitter(const Model& model, uint64_t seed, bool exact_half_inputs);

  absl::Status Before(const Node& node,
                      absl::Span<const c10::IValue> operands) override;
  absl::Status After(const Node& node,
                     absl::Span<c10::IValue> results) override;

  // To be used on the inputs before the call.
  void MoveInputs(Values& inputs);

 private:
  bool MayMove(const Node& node, const at::Tensor& result) const;
  at::Tensor Moved(const at::Tensor& tensor);

  const Values state_;
  const bool exact_half_inputs_;
  at::Generator generator_;
  at::Tensor noise_;  // Between -1 and 1.
  bool reads_floats_ = false;
};

}  // namespace graft

#endif  // GRAFT_RUNTIME_JITTER_H_
