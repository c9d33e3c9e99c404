#include "graft/runtime/tuned/session.h"

#include <memory>
#include <optional>
#include <utility>

#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/model/value_copier.h"
#include "graft/runtime/tuned/engine_core.h"
#include "graft/runtime/tuned/zero_pages.h"

namespace graft {

class Session::Impl {
 public:
  explicit Impl(std::shared_ptr<tuned::EngineCore> core)
      : core_(std::move(core)) {}

  absl::Status Reset() {
    Values initial;
    for (const auto& variable : core_->variables()) {
      initial.push_back(*AttributeValue(*variable.value));
    }
    ABSL_ASSIGN_OR_RETURN(state_, CopyOf(initial, tuned::CopyWithoutZeroPages));
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Impl>> Copy() const {
    auto copy = std::make_unique<Impl>(core_);
    ABSL_ASSIGN_OR_RETURN(copy->state_,
                          CopyOf(state_, tuned::CopyWithoutZeroPages));
    return copy;
  }

  // A call that is recorded is undone, as is one that fails.
  absl::StatusOr<Values> Run(Values inputs, tuned::Recorder* recorder) {
    std::optional<Values> before;
    if (!core_->writes_only_elements()) {
      ABSL_ASSIGN_OR_RETURN(before, CopyOf(state_, CopyStorage));
    }
    absl::StatusOr<Values> outputs = core_->Run(
        std::move(inputs),
        {.workspace = workspace_, .recorder = recorder, .state = &state_});
    if (outputs.ok() && recorder == nullptr) {
      workspace_.journal.Forget({});
    } else {
      workspace_.journal.Undo({});
      if (before) state_ = *std::move(before);
    }
    return outputs;
  }

  absl::StatusOr<Plan> Record(const Values& inputs, int timed_calls) {
    return tuned::RecordCalls(inputs, timed_calls,
                              [&](Values copy, tuned::Recorder& recorder) {
                                return Run(std::move(copy), &recorder).status();
                              });
  }

 private:
  // It shares the tensors that no method writes.
  absl::StatusOr<Values> CopyOf(const Values& state,
                                ValueCopier::StorageCopier copy_storage) const {
    return CatchExceptions([&]() -> absl::StatusOr<Values> {
      ValueCopier copier(copy_storage);
      for (size_t i = 0; i < state.size(); ++i) {
        if (core_->variables()[i].written) copier.MarkAllOf(state[i]);
      }
      Values copy;
      for (const c10::IValue& value : state) copy.push_back(copier.Copy(value));
      return copy;
    });
  }

  const std::shared_ptr<tuned::EngineCore> core_;
  Values state_;  // Parallel to the core's variables.
  tuned::Workspace workspace_;
};

absl::StatusOr<Session> Session::Create(const Engine& engine) {
  Session session(std::make_unique<Impl>(engine.core_));
  ABSL_RETURN_IF_ERROR(session.Reset());
  return session;
}

Session::Session(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

absl::StatusOr<Values> Session::Run(Values inputs) {
  return impl_->Run(std::move(inputs), nullptr);
}

absl::Status Session::Reset() { return impl_->Reset(); }

absl::StatusOr<Session> Session::Copy() const {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Impl> copy, impl_->Copy());
  return Session(std::move(copy));
}

absl::StatusOr<Plan> Session::Describe(const Values& inputs) {
  return impl_->Record(inputs, 0);
}

absl::StatusOr<Plan> Session::Profile(const Values& inputs, int runs) {
  if (runs < 1) return absl::InvalidArgumentError("runs must be at least 1");
  return impl_->Record(inputs, runs);
}

}  // namespace graft
