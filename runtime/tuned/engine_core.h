#ifndef GRAFT_RUNTIME_TUNED_ENGINE_CORE_H_
#define GRAFT_RUNTIME_TUNED_ENGINE_CORE_H_

#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/runtime/tuned/engine.h"
#include "graft/runtime/tuned/execution.h"

namespace graft::tuned {

// All that an engine and its sessions share. Thread-safe.
class EngineCore {
 public:
  EngineCore(const Model& model, std::unique_ptr<MethodFacts> facts,
             const EngineOptions& options);

  // Those of MethodFacts, which a change of the weights leaves as they are.
  const std::vector<MethodFacts::Variable>& variables() const {
    return variables_;
  }
  bool writes_only_elements() const { return writes_only_elements_; }

  // The plans of `context` are this one's to set.
  absl::StatusOr<Values> Run(Values inputs, CallContext context);
  // On the model's own state, in a workspace that no other call is using.
  absl::StatusOr<Values> RunOnModel(Values inputs, Recorder* recorder);

  EngineStats stats() const;

 private:
  // All that depends on the values of the model's constants.
  struct Prepared {
    Prepared(std::unique_ptr<MethodFacts> analyzed,
             const EngineOptions& options)
        : facts(std::move(analyzed)), plans(*facts, options) {}

    const std::unique_ptr<const MethodFacts> facts;
    PlanCache plans;
  };

  absl::StatusOr<std::shared_ptr<Prepared>> Current();

  const Model& model_;
  const EngineOptions options_;
  const std::vector<MethodFacts::Variable> variables_;
  const bool writes_only_elements_;
  mutable std::mutex mutex_;  // Guards what follows.
  std::shared_ptr<Prepared> prepared_;
  std::vector<Workspace> idle_;
};

// The steps of a first `call` on a copy of `inputs`, timed over further ones.
absl::StatusOr<Plan> RecordCalls(
    const Values& inputs, int timed_calls,
    absl::FunctionRef<absl::Status(Values, Recorder&)> call);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_ENGINE_CORE_H_
