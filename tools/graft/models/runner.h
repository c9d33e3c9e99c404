#ifndef GRAFT_TOOLS_GRAFT_MODELS_RUNNER_H_
#define GRAFT_TOOLS_GRAFT_MODELS_RUNNER_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/session.h"
#include "graft/tools/graft/models/model_call.h"

namespace graft::cli {

// A loaded model on the engine that the options choose.
class Runner {
 public:
  std::vector<Option> Describe(std::vector<Option> more);

  absl::Status Load();

  const ModelCall& call() const { return call_; }
  const Model& model() const { return *model_; }
  // Null on the interpreter.
  const Engine* engine() const { return engine_ ? &*engine_ : nullptr; }
  // Null unless the engine runs a stream.
  Session* session() { return session_ ? &*session_ : nullptr; }

  // Whether --inputs is a folder of successive calls.
  bool has_stream() const;
  absl::StatusOr<Dataset> OpenStream() const;
  // Or else, those of the one call.
  absl::StatusOr<Values> Inputs() const { return call_.RequireInputs(*model_); }

  // The state carries over from call to call. An error names `file`, or else
  // the model.
  absl::StatusOr<Values> Run(const Values& inputs,
                             const std::string& file = "");

 private:
  absl::Status CreateEngine(const EngineOptions& options);

  ModelCall call_;
  EngineFlags flags_;
  std::string engine_name_ = "tuned";
  std::optional<Model> model_;
  std::optional<Interpreter> interpreter_;
  std::optional<Engine> engine_;
  std::optional<Session> session_;
};

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_MODELS_RUNNER_H_
