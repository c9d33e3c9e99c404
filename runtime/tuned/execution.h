#ifndef GRAFT_RUNTIME_TUNED_EXECUTION_H_
#define GRAFT_RUNTIME_TUNED_EXECUTION_H_

#include <ATen/core/Tensor.h>

#include "absl/status/status.h"
#include "graft/model/model.h"
#include "graft/runtime/tuned/lowering/journal.h"
#include "graft/runtime/tuned/plan_cache.h"
#include "graft/runtime/tuned/recorder.h"
#include "graft/runtime/tuned/tracing/method_facts.h"

namespace graft::tuned {

// What one call at a time works in.
struct Workspace {
  at::Tensor arena = {};
  Journal journal = {};
};

struct CallContext {
  Workspace& workspace;
  PlanCache* plans = nullptr;    // Without, every node runs on LibTorch.
  Recorder* recorder = nullptr;  // Optional.
  // If set, it stands for MethodFacts::variables(), and if the method
  // WritesOnlyElements(), the call leaves in the journal what undoes that.
  const Values* state = nullptr;
};

// One call of the method: takes its inputs from `stack`, and leaves its outputs
// there.
absl::Status Execute(const MethodFacts& facts, const CallContext& context,
                     Stack& stack);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_EXECUTION_H_
