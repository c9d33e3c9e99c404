#include "graft/runtime/tuned/engine_core.h"

#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <utility>

#include "graft/ir/status.h"
#include "graft/model/call.h"
#include "graft/model/exceptions.h"

namespace graft::tuned {

EngineCore::EngineCore(const Model& model, std::unique_ptr<MethodFacts> facts,
                       const EngineOptions& options)
    : model_(model),
      options_(options),
      variables_(facts->variables().begin(), facts->variables().end()),
      writes_only_elements_(facts->WritesOnlyElements()),
      prepared_(std::make_shared<Prepared>(std::move(facts), options)) {}

absl::StatusOr<Values> EngineCore::Run(Values inputs, CallContext context) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Prepared> prepared,
                        CatchExceptions([&] { return Current(); }));
  const MethodFacts& facts = *prepared->facts;
  return CheckedCall(
      model_, facts.graph(), std::move(inputs), [&](Stack& stack) {
        const c10::AutoGradMode no_autograd(false);
        const bool autocast = !c10::impl::tls_is_dispatch_key_excluded(
            c10::DispatchKey::AutocastCPU);
        context.plans =
            options_.onednn && !autocast ? &prepared->plans : nullptr;
        return Execute(facts, context, stack);
      });
}

absl::StatusOr<Values> EngineCore::RunOnModel(Values inputs,
                                              Recorder* recorder) {
  Workspace workspace;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    workspace = std::move(idle_.back());
    idle_.pop_back();
  }
  absl::StatusOr<Values> outputs =
      Run(std::move(inputs), {.workspace = workspace, .recorder = recorder});
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(workspace));
  return outputs;
}

EngineStats EngineCore::stats() const {
  const std::scoped_lock lock(mutex_);
  EngineStats stats = prepared_->plans.stats();
  for (const Workspace& workspace : idle_) {
    if (workspace.arena.defined())
      stats.arena_bytes += workspace.arena.nbytes();
  }
  return stats;
}

absl::StatusOr<std::shared_ptr<EngineCore::Prepared>> EngineCore::Current() {
  const std::scoped_lock lock(mutex_);
  if (!prepared_->facts->IsCurrent()) {
    ABSL_ASSIGN_OR_RETURN(
        std::unique_ptr<MethodFacts> facts,
        MethodFacts::Analyze(model_, prepared_->facts->graph()));
    prepared_ = std::make_shared<Prepared>(std::move(facts), options_);
  }
  return prepared_;
}

absl::StatusOr<Plan> RecordCalls(
    const Values& inputs, int timed_calls,
    absl::FunctionRef<absl::Status(Values, Recorder&)> call) {
  Recorder recorder;
  for (int i = 0; i <= timed_calls; ++i) {
    if (i > 0) recorder.BeginTimedCall();
    ABSL_RETURN_IF_ERROR(
        CatchExceptions([&] { return call(DeepCopy(inputs), recorder); }));
  }
  return std::move(recorder).Finish();
}

}  // namespace graft::tuned
