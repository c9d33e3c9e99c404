#ifndef GRAFT_RUNTIME_TUNED_SESSION_H_
#define GRAFT_RUNTIME_TUNED_SESSION_H_

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/runtime/tuned/engine.h"

namespace graft {

// One caller's series of calls to an engine, such as one conversation with a
// language model. It has its own copy of the state that the model writes, and
// its own working memory. Weights and plans are the engine's.
//
//   ABSL_ASSIGN_OR_RETURN(Session session, Session::Create(engine));
//   ABSL_ASSIGN_OR_RETURN(Values logits, session.Run({prompt, positions}));
//   ABSL_ASSIGN_OR_RETURN(logits, session.Run({token, position}));
//
// One thread at a time may use a session. Sessions of one engine may run at
// once.
class Session {
 public:
  // Starts from the state that the model has now, which a session never
  // changes. The model must outlive it; `engine` need not.
  static absl::StatusOr<Session> Create(const Engine& engine);

  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  // As Engine::Run(), on this session's state. A call that fails leaves that as
  // it was.
  absl::StatusOr<Values> Run(Values inputs);

  // Starts over from the state that the model has now.
  absl::Status Reset();
  // A session that goes on from this one's state, apart from it.
  absl::StatusOr<Session> Copy() const;

  // As the engine's, of the call that would come next. The state stays as it
  // is.
  absl::StatusOr<Plan> Describe(const Values& inputs);
  absl::StatusOr<Plan> Profile(const Values& inputs, int runs = 10);

 private:
  class Impl;
  explicit Session(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace graft

#endif  // GRAFT_RUNTIME_TUNED_SESSION_H_
