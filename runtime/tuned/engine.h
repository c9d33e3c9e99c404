#ifndef GRAFT_RUNTIME_TUNED_ENGINE_H_
#define GRAFT_RUNTIME_TUNED_ENGINE_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/runtime/tuned/options.h"  // IWYU pragma: export
#include "graft/runtime/tuned/plan.h"     // IWYU pragma: export

namespace graft {

namespace tuned {
class EngineCore;
}  // namespace tuned

// What an engine holds at one moment.
struct EngineStats {
  size_t plans = 0;        // Input shapes in the cache.
  size_t plans_built = 0;  // Since the engine was created.
  size_t packed_weight_bytes = 0;
  size_t arena_bytes = 0;  // Of those that no call or session is using.
};

// Runs a model on tuned kernels where they cover a node, and on LibTorch where
// they do not, or where a plan fails. Values (up to rounding), shapes, dtypes,
// strides, aliasing and state are the interpreter's.
//
//   ABSL_ASSIGN_OR_RETURN(Model model, LoadModel("model.pt2"));
//   ABSL_ASSIGN_OR_RETURN(Engine engine, Engine::Create(model));
//   ABSL_ASSIGN_OR_RETURN(Values outputs, engine.Run({image}));
//
// The first call with each input shape makes a plan. Kernels use as many
// threads as at::get_num_threads() says.
class Engine {
 public:
  // `model` must outlive the engine, unedited. It need not be frozen: the
  // parameters and buffers that none of its methods writes may be packed, and
  // are packed again after an in-place operator has changed one between calls.
  // A write that LibTorch does not count, through a raw pointer or to an
  // inference tensor, needs a new engine. Fails if the method calls an operator
  // that nothing implements.
  static absl::StatusOr<Engine> Create(const Model& model,
                                       EngineOptions options = {});

  Engine(Engine&& other) noexcept;
  Engine& operator=(Engine&& other) noexcept;
  ~Engine();

  // One call, without autograd. Writes to buffers land in the model. Several
  // threads may call at once if the model writes no state; they share plans and
  // packed weights. If it does, give each caller a Session.
  absl::StatusOr<Values> Run(Values inputs) const;

  // Makes one call, on a copy of `inputs`, and returns the steps that it took.
  // Like any call, it changes the state that the model writes.
  absl::StatusOr<Plan> Describe(const Values& inputs) const;
  // The same, with each step timed over `runs` further calls.
  absl::StatusOr<Plan> Profile(const Values& inputs, int runs = 10) const;

  EngineStats stats() const;

 private:
  friend class Session;
  explicit Engine(std::shared_ptr<tuned::EngineCore> core);

  std::shared_ptr<tuned::EngineCore> core_;
};

}  // namespace graft

#endif  // GRAFT_RUNTIME_TUNED_ENGINE_H_
