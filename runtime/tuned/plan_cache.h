#ifndef GRAFT_RUNTIME_TUNED_PLAN_CACHE_H_
#define GRAFT_RUNTIME_TUNED_PLAN_CACHE_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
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
  // The inputs that it writes, which must share memory with no other.
  std::vector<int> written_inputs;
  int threads = 0;
  bool described = false;  // See ProgramBuilder.
  // If planning failed there is no program, and its nodes are for LibTorch.
  absl::Status failure = {};
};

// The stretches of a method, with the weights that they share.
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
                                     bool described,
                                     std::vector<at::Tensor>& inputs);

  // Runs `stretch` in `arena`, which it replaces if that has the wrong size.
  // Returns the values of its boundary's outputs. What it has written of the
  // inputs is in `journal`, even if it fails.
  absl::StatusOr<Stack> Run(const Stretch& stretch,
                            absl::Span<const at::Tensor> inputs,
                            at::Tensor& arena, Journal& journal,
                            Program::StepObserver after_step) const;

  EngineStats stats() const;  // But for the arenas.

 private:
  struct Site {
    // The most recently used first.
    std::vector<std::shared_ptr<const Stretch>> stretches;
    size_t built = 0;
  };

  std::shared_ptr<const Stretch> Find(const Node& start, Fetch fetch,
                                      bool described,
                                      std::vector<at::Tensor>& inputs);
  Stretch Build(const Node& start, Fetch fetch, bool described);
  absl::Status FillIn(const Node& start, Fetch fetch, Stretch& stretch);
  void Add(const Node& start, std::shared_ptr<const Stretch> stretch);

  const MethodFacts& facts_;
  const EngineOptions options_;
  WeightCache weights_;

  // Held while planning, so that threads with one new shape plan it once.
  std::mutex planning_mutex_;              // Taken before mutex_.
  std::optional<TraceMemory> memory_;      // Guarded by that.
  std::atomic<size_t> largest_arena_ = 0;  // That any of the stretches needs.
  mutable std::mutex mutex_;               // Guards what follows.
  absl::flat_hash_map<const Node*, Site> sites_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_PLAN_CACHE_H_
