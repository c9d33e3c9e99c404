#ifndef GRAFT_BINDINGS_PYTHON_NATIVE_SERVED_MODEL_H_
#define GRAFT_BINDINGS_PYTHON_NATIVE_SERVED_MODEL_H_

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "graft/ir/status.h"
#include "graft/model/model.h"
#include "graft/runtime/tuned/engine.h"

namespace graft::python {

// An engine with a model of its own. Python promises that threads cannot
// corrupt an object, so calls to one that has state take turns.
class ServedModel {
 public:
  static absl::StatusOr<std::shared_ptr<ServedModel>> Create(
      Model model, const EngineOptions& options) {
    auto served = std::make_shared<ServedModel>(std::move(model));
    ABSL_ASSIGN_OR_RETURN(served->engine_,
                          Engine::Create(served->model_, options));
    ABSL_ASSIGN_OR_RETURN(served->graph_,
                          served->model_.FindMethod(options.method));
    return served;
  }

  explicit ServedModel(Model model)
      : model_(std::move(model)), has_state_(!WrittenState(model_).empty()) {}

  const Model& model() const { return model_; }
  const Graph& graph() const { return *graph_; }

  // What `use` makes of the engine. Call it without the GIL.
  template <typename Use>
  auto With(Use use) {
    std::unique_lock lock(mutex_, std::defer_lock);
    if (has_state_) lock.lock();
    return use(*engine_);
  }

 private:
  Model model_;
  const bool has_state_;
  std::optional<Engine> engine_;
  const Graph* graph_ = nullptr;
  std::mutex mutex_;
};

}  // namespace graft::python

#endif  // GRAFT_BINDINGS_PYTHON_NATIVE_SERVED_MODEL_H_
