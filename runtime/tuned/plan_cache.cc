#include "graft/runtime/tuned/plan_cache.h"

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/core/LegacyTypeDispatch.h>

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/runtime/tuned/dataflow/fusion.h"
#include "graft/runtime/tuned/dataflow/narrowing.h"
#include "graft/runtime/tuned/lowering/lower.h"
#include "graft/runtime/tuned/lowering/precision.h"
#include "graft/runtime/tuned/operators/integers.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

Signature SignatureOf(const Boundary& boundary, PlanCache::Fetch fetch) {
  Signature signature;
  for (const Value* input : boundary.inputs) signature.Append(fetch(*input));
  return signature;
}

void Optimize(Dataflow& dataflow, bool fuse) {
  ReadIntegersDirectly(dataflow, /*everywhere=*/fuse);
  if (!fuse) return;
  SkipUnreadRows(dataflow);
  FuseElementwise(dataflow);
  ExtendConcatenations(dataflow);
  FuseGates(dataflow);
}

// Autograd is not told that it is a view, since the interpreter's tensor may be
// none, and detach_() refuses those.
at::Tensor ViewOf(const at::Tensor& base, const Geometry& view) {
  const at::AutoDispatchBelowADInplaceOrView untracked;
  return base.as_strided(view.sizes, view.strides,
                         base.storage_offset() + view.offset);
}

// The tensors that the exports of `stretch` stand for.
std::vector<at::Tensor> Exported(const Stretch& stretch,
                                 absl::Span<const at::Tensor> inputs,
                                 absl::Span<const at::Tensor> arrays) {
  std::vector<at::Tensor> tensors;
  for (const Export& exported : stretch.boundary.exports) {
    const std::optional<int> input = stretch.export_inputs[tensors.size()];
    at::Tensor tensor = exported.constant;
    if (exported.same_as) {
      tensor = tensors[*exported.same_as];
    } else if (exported.is_input) {
      tensor = inputs[*input];
    } else if (!tensor.defined()) {
      tensor = ViewOf(input ? inputs[*input] : arrays[exported.view.array],
                      exported.view.geometry);
    }
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

}  // namespace

std::shared_ptr<const Stretch> PlanCache::Get(const Node& start, Fetch fetch,
                                              std::vector<at::Tensor>& inputs) {
  if (auto known = Find(start, fetch, inputs)) return known;
  const std::scoped_lock lock(planning_mutex_);
  if (auto known = Find(start, fetch, inputs)) return known;
  auto stretch = std::make_shared<const Stretch>(Build(start, fetch));
  Add(start, stretch);
  inputs = SignatureOf(stretch->boundary, fetch).tensors;
  return stretch;
}

std::shared_ptr<const Stretch> PlanCache::Find(
    const Node& start, Fetch fetch, std::vector<at::Tensor>& inputs) {
  const int threads = at::get_num_threads();
  const std::scoped_lock lock(mutex_);
  auto& stretches = sites_[&start].stretches;
  for (auto known = stretches.begin(); known != stretches.end(); ++known) {
    Signature signature = SignatureOf((*known)->boundary, fetch);
    if ((*known)->threads != threads ||
        signature.words != (*known)->boundary.signature) {
      continue;
    }
    inputs = std::move(signature.tensors);
    std::rotate(stretches.begin(), known, known + 1);
    return stretches.front();
  }
  return nullptr;
}

Stretch PlanCache::Build(const Node& start, Fetch fetch) {
  // Until a trace says where it ends, it is the rest of the block.
  Stretch stretch{.boundary = {.end = start.parent()->output()},
                  .threads = at::get_num_threads()};
  stretch.failure =
      CatchExceptions([&] { return FillIn(start, fetch, stretch); });
  return stretch;
}

absl::Status PlanCache::FillIn(const Node& start, Fetch fetch,
                               Stretch& stretch) {
  Declined declined;
  for (;;) {
    Trace trace = TraceFrom(start, facts_, fetch, declined);
    stretch.boundary = std::move(trace.boundary);
    Optimize(trace.dataflow, options_.fuse);
    if (options_.precision == EnginePrecision::kBfloat16) {
      UseBfloat16(trace.dataflow, options_.winograd);
    }
    const size_t declined_before = declined.size();
    std::optional<Program> program =
        Lower(trace.dataflow, options_, weights_, declined);
    if (!program) {
      if (declined.size() > declined_before) continue;
      return absl::InternalError(
          absl::c_min_element(declined, [](const auto& a, const auto& b) {
            return a.first->IsBefore(*b.first);
          })->second);
    }
    stretch.program = *std::move(program);
    for (const Export& exported : stretch.boundary.exports) {
      std::optional<int>& input = stretch.export_inputs.emplace_back();
      if (exported.same_as || exported.constant.defined()) continue;
      const Array& array = trace.dataflow.arrays[exported.view.array];
      if (array.kind == Array::Kind::kInput) input = array.input;
    }
    return absl::OkStatus();
  }
}

void PlanCache::Add(const Node& start, std::shared_ptr<const Stretch> stretch) {
  const std::scoped_lock lock(mutex_);
  Site& site = sites_[&start];
  ++site.built;
  site.stretches.insert(site.stretches.begin(), std::move(stretch));
  if (site.stretches.size() <= std::max<size_t>(options_.max_plans, 1)) return;
  // Arenas only grow, and what made them large may be going now.
  const size_t bytes = site.stretches.back()->program.arena_bytes;
  std::erase_if(idle_arenas_, [&](const at::Tensor& arena) {
    return arena.nbytes() == bytes;
  });
  site.stretches.pop_back();
}

at::Tensor PlanCache::TakeArena(size_t bytes) {
  {
    const std::scoped_lock lock(mutex_);
    if (!idle_arenas_.empty()) {
      at::Tensor arena = std::move(idle_arenas_.back());
      idle_arenas_.pop_back();
      if (arena.nbytes() >= bytes) return arena;
    }
  }
  return at::detail::empty_cpu({static_cast<int64_t>(bytes)}, at::kByte);
}

absl::StatusOr<Stack> PlanCache::Run(const Stretch& stretch,
                                     absl::Span<const at::Tensor> inputs,
                                     Program::StepObserver after_step) {
  at::Tensor arena = TakeArena(stretch.program.arena_bytes);
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<at::Tensor> arrays,
      stretch.program.Run(inputs, arena.data_ptr(), after_step));
  {
    const std::scoped_lock lock(mutex_);
    idle_arenas_.push_back(std::move(arena));
  }
  const std::vector<at::Tensor> tensors = Exported(stretch, inputs, arrays);
  size_t next = 0;
  Stack results;
  for (const c10::IValue& result : stretch.boundary.results) {
    results.push_back(MapTensors(
        result,
        [&](const at::Tensor& /*placeholder*/) { return tensors[next++]; }));
  }
  return results;
}

EngineStats PlanCache::stats() const {
  EngineStats stats{.packed_weight_bytes = weights_.bytes()};
  const std::scoped_lock lock(mutex_);
  for (const auto& [start, site] : sites_) {
    stats.plans = std::max(stats.plans, site.stretches.size());
    stats.plans_built = std::max(stats.plans_built, site.built);
  }
  for (const at::Tensor& arena : idle_arenas_) {
    stats.arena_bytes += arena.nbytes();
  }
  return stats;
}

}  // namespace graft::tuned
