#ifndef GRAFT_RUNTIME_INTERPRETER_H_
#define GRAFT_RUNTIME_INTERPRETER_H_

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/model/model.h"

namespace graft {

// Watches a call, node by node, nested blocks included. A later node may write
// the tensors that it is shown, so it must copy what it keeps. An error ends
// the call.
class Watcher {
 public:
  virtual ~Watcher() = default;

  // Before a call; `operands` runs parallel to node.operands().
  virtual absl::Status Before(const Node& /*node*/,
                              absl::Span<const c10::IValue> /*operands*/) {
    return absl::OkStatus();
  }
  // After a call, placeholder or get_attr. It may replace the results.
  virtual absl::Status After(const Node& /*node*/,
                             absl::Span<c10::IValue> /*results*/) {
    return absl::OkStatus();
  }
};

// Runs a model on LibTorch's dispatcher, one node after another: the oracle for
// every pass and for the tuned engine.
//
//   ABSL_ASSIGN_OR_RETURN(Model model, LoadModel("model.pt2"));
//   ABSL_ASSIGN_OR_RETURN(Interpreter interpreter, Interpreter::Create(model));
//   ABSL_ASSIGN_OR_RETURN(Values outputs, interpreter.Run({image}));
class Interpreter {
 public:
  // `model` must outlive the interpreter, unedited. An empty `method` is the
  // main one. Fails if it calls an operator that nothing implements.
  static absl::StatusOr<Interpreter> Create(const Model& model,
                                            absl::string_view method = "");

  Interpreter(Interpreter&& other) noexcept;
  Interpreter& operator=(Interpreter&& other) noexcept;
  ~Interpreter();

  // One call, without autograd. Writes to buffers land in the model. Several
  // threads may call at once if the model writes no state.
  absl::StatusOr<Values> Run(Values inputs, Watcher* watcher = nullptr) const;

 private:
  class Impl;
  explicit Interpreter(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace graft

#endif  // GRAFT_RUNTIME_INTERPRETER_H_
