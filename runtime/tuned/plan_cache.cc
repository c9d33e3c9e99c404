#include "graft/runtime/tuned/plan_cache.h"

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/core/LegacyTypeDispatch.h>

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/runtime/tuned/dataflow/batch_tiles.h"
#include "graft/runtime/tuned/dataflow/fusion.h"
#include "graft/runtime/tuned/dataflow/narrowing.h"
#include "graft/runtime/tuned/dataflow/updates.h"
#include "graft/runtime/tuned/lowering/lower.h"
#include "graft/runtime/tuned/lowering/precision.h"
#include "graft/runtime/tuned/operators/integers.h"
#include "graft/runtime/tuned/operators/joint_layers.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

Signature SignatureOf(const Boundary& boundary, PlanCache::Fetch fetch) {
  Signature signature;
  for (const Value* input : boundary.inputs) signature.Append(fetch(*input));
  return signature;
}

// True if none of the `written` among `inputs` shares memory with another.
bool StandApart(absl::Span<const int> written,
                absl::Span<const at::Tensor> inputs) {
  if (written.empty()) return true;
  std::vector<std::pair<const char*, const char*>> extents;
  for (const at::Tensor& input : inputs) {
    const auto* start = static_cast<const char*>(input.const_data_ptr());
    extents.emplace_back(
        start, start + at::detail::computeStorageNbytes(
                           input.sizes(), input.strides(), input.itemsize()));
  }
  return absl::c_all_of(written, [&](int index) {
    return absl::c_count_if(extents, [&](const auto& other) {
             return other.first < extents[index].second &&
                    extents[index].first < other.second;
           }) == 1;
  });
}

std::vector<int> WrittenInputs(const Dataflow& dataflow) {
  std::vector<int> written;
  for (const Operation& operation : dataflow.operations) {
    if (!dataflow.WritesInput(operation)) continue;
    const int input = dataflow.arrays[operation.outputs.front()].input;
    if (!absl::c_linear_search(written, input)) written.push_back(input);
  }
  return written;
}

void Optimize(Dataflow& dataflow, bool fuse) {
  ReadIntegersDirectly(dataflow, /*everywhere=*/fuse);
  if (!fuse) return;
  UpdateInPlace(dataflow);
  SkipUnreadRows(dataflow);
  FuseElementwise(dataflow);
  ExtendConcatenations(dataflow);
  FuseGates(dataflow);
}

// Cuts up and joins the operations, to suit the caches and the threads.
void Schedule(Dataflow& dataflow, const EngineOptions& options, int threads) {
  if (!options.fuse) return;
  TileBatches(dataflow, threads);
  if (!options.join_layers) return;
  JoinBands(dataflow, threads);
  JoinProjections(dataflow);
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
                                              bool described,
                                              std::vector<at::Tensor>& inputs) {
  if (auto known = Find(start, fetch, described, inputs)) return known;
  const std::scoped_lock lock(planning_mutex_);
  if (auto known = Find(start, fetch, described, inputs)) return known;
  auto stretch =
      std::make_shared<const Stretch>(Build(start, fetch, described));
  Add(start, stretch);
  inputs = SignatureOf(stretch->boundary, fetch).tensors;
  return stretch;
}

std::shared_ptr<const Stretch> PlanCache::Find(
    const Node& start, Fetch fetch, bool described,
    std::vector<at::Tensor>& inputs) {
  const int threads = at::get_num_threads();
  const std::scoped_lock lock(mutex_);
  auto& stretches = sites_[&start].stretches;
  const Boundary* signed_for = nullptr;
  Signature signature;
  for (auto known = stretches.begin(); known != stretches.end(); ++known) {
    const Stretch& stretch = **known;
    if (signed_for == nullptr ||
        signed_for->inputs != stretch.boundary.inputs) {
      signed_for = &stretch.boundary;
      signature = SignatureOf(*signed_for, fetch);
    }
    if (stretch.threads != threads || (described && !stretch.described) ||
        signature.words != stretch.boundary.signature ||
        !StandApart(stretch.written_inputs, signature.tensors)) {
      continue;
    }
    inputs = std::move(signature.tensors);
    std::rotate(stretches.begin(), known, known + 1);
    return stretches.front();
  }
  return nullptr;
}

Stretch PlanCache::Build(const Node& start, Fetch fetch, bool described) {
  // Until a trace says where it ends, it is the rest of the block.
  Stretch stretch{.boundary = {.end = start.parent()->output()},
                  .threads = at::get_num_threads(),
                  .described = described};
  stretch.failure =
      CatchExceptions([&] { return FillIn(start, fetch, stretch); });
  return stretch;
}

absl::Status PlanCache::FillIn(const Node& start, Fetch fetch,
                               Stretch& stretch) {
  if (!memory_) memory_.emplace(facts_, /*raises=*/options_.fuse);
  Declined declined;
  for (bool may_write_inputs = true;;) {
    Trace trace = TraceFrom(start, *memory_, fetch, declined, may_write_inputs);
    stretch.boundary = std::move(trace.boundary);
    stretch.written_inputs = WrittenInputs(trace.dataflow);
    if (!stretch.written_inputs.empty() &&
        !StandApart(stretch.written_inputs,
                    SignatureOf(stretch.boundary, fetch).tensors)) {
      may_write_inputs = false;
      continue;
    }
    Optimize(trace.dataflow, options_.fuse);
    if (ProcessorSupports(EnginePrecision::kBfloat16)) {
      UseBfloat16(trace.dataflow,
                  options_.precision == EnginePrecision::kBfloat16,
                  options_.winograd);
    }
    Schedule(trace.dataflow, options_, stretch.threads);
    const size_t declined_before = declined.size();
    std::optional<Program> program =
        Lower(trace.dataflow, options_, weights_, stretch.described, declined);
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
  site.stretches.resize(
      std::min(site.stretches.size(), std::max<size_t>(options_.max_plans, 1)));
  size_t largest = 0;
  for (const auto& [node, any] : sites_) {
    for (const auto& kept : any.stretches) {
      largest = std::max(largest, kept->program.arena_bytes);
    }
  }
  largest_arena_ = largest;
}

absl::StatusOr<Stack> PlanCache::Run(const Stretch& stretch,
                                     absl::Span<const at::Tensor> inputs,
                                     at::Tensor& arena, Journal& journal,
                                     Program::StepObserver after_step) const {
  // Where requests grow, it grows ahead of them. Its spare pages cost nothing.
  const size_t needed = stretch.program.arena_bytes;
  if (!arena.defined() || arena.nbytes() < needed ||
      arena.nbytes() > 2 * std::max<size_t>(needed, largest_arena_)) {
    const size_t bytes =
        arena.defined() && arena.nbytes() < needed ? 2 * needed : needed;
    arena.reset();
    arena = at::detail::empty_cpu({static_cast<int64_t>(bytes)}, at::kByte);
  }
  for (const int index : stretch.written_inputs) {
    journal.Hold(inputs[index]);
    if (!inputs[index].is_inference())
      inputs[index].unsafeGetTensorImpl()->bump_version();
  }
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<at::Tensor> arrays,
      stretch.program.Run(inputs, arena.data_ptr(), journal, after_step));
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
  return stats;
}

}  // namespace graft::tuned
