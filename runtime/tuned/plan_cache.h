#ifndef GRAFT_RUNTIME_TUNED_PLAN_CACHE_H_
#define GRAFT_RUNTIME_TUNED_PLAN_CACHE_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graft/runtime/tuned/engine.h"
#include "graft/runtime/tuned/lowering/program.h"
#include "graft/runtime/tuned/lowering/weight_cache.h"
#include "graft/runtime/tuned/tracing/method_facts.h"
#include "graft/runtime/tuned/tracing/tracer.h"

namespace graft::tuned {

// A stretch of a block, planned for one signature and number of threads.
struct Stretch {
  Boundary boundary;
  Program program;
  // For each export that is a view of an input: which input.
  std::vector<std::optional<int>> export_inputs;
  int threads = 0;
  // If planning failed there is no program, and its nodes are for LibTorch.
  absl::Status failure = {};
};

// The stretches of a method, with the weights and the arenas that they share.
// Thread-safe.
class PlanCache {
 public:
  using Fetch = absl::FunctionRef<c10::IValue(const Value&)>;

  // `facts` must outlive the cache.
  PlanCache(const MethodFacts& facts, EngineOptions options)
      : facts_(facts), options_(std::move(options)) {}

  // The stretch from `start` that suits the values that `fetch` gives, planned
  // now if need be. Sets `inputs` to the tensors to run it on.
  std::shared_ptr<const Stretch> Get(const Node& start, Fetch fetch,
                                     std::vector<at::Tensor>& inputs);

  // Runs `stretch` in an arena that no other call is using. Returns the values
  // of its boundary's outputs. A failure leaves nothing changed.
  absl::StatusOr<Stack> Run(const Stretch& stretch,
                            absl::Span<const at::Tensor> inputs,
                            Program::StepObserver after_step);

  EngineStats stats() const;

 private:
  struct Site {
    // The most recently used first.
    std::vector<std::shared_ptr<const Stretch>> stretches;
    size_t built = 0;
  };

  std::shared_ptr<const Stretch> Find(const Node& start, Fetch fetch,
                                      std::vector<at::Tensor>& inputs);
  Stretch Build(const Node& start, Fetch fetch);
  absl::Status FillIn(const Node& start, Fetch fetch, Stretch& stretch);
  void Add(const Node& start, std::shared_ptr<const Stretch> stretch);
  at::Tensor TakeArena(size_t bytes);

  const MethodFacts& facts_;
  const EngineOptions options_;
  WeightCache weights_;

  // Held while planning, so that threads with one new shape plan it once.
  std::mutex planning_mutex_;  // Taken before mutex_.
  mutable std::mutex mutex_;   // Guards what follows.
  absl::flat_hash_map<const Node*, Site> sites_;
  std::vector<at::Tensor> idle_arenas_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_PLAN_CACHE_H_
