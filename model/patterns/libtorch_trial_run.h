#ifndef GRAFT_MODEL_PATTERNS_LIBTORCH_TRIAL_RUN_H_
#define GRAFT_MODEL_PATTERNS_LIBTORCH_TRIAL_RUN_H_

#include <memory>

#include "graft/ir/trial_run.h"

namespace graft {

// Runs calls on the CPU, as the interpreter does. Meta tensors would cost less,
// but LibTorch has no such kernels for many operators, and they check less.
class LibTorchTrialRunner : public TrialRunner {
 public:
  std::unique_ptr<TrialRun> StartTrialRun(int variant) const override;
};

}  // namespace graft

#endif  // GRAFT_MODEL_PATTERNS_LIBTORCH_TRIAL_RUN_H_
