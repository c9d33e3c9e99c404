#include "graft/runtime/tuned/engine.h"

#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/log/absl_log.h"
#include "graft/ir/status.h"
#include "graft/model/call.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/runtime/node_call.h"
#include "graft/runtime/tuned/operators/fallback.h"
#include "graft/runtime/tuned/plan_cache.h"
#include "graft/runtime/tuned/recorder.h"
#include "graft/runtime/tuned/tracing/method_facts.h"
#include "graft/runtime/tuned/tracing/node_facts.h"

namespace graft {
namespace tuned {
namespace {

// One call of a method. It runs planned stretches where it can, and the nodes
// between them on LibTorch; their blocks come back here.
class Execution {
 public:
  // Without `plans`, every node runs on LibTorch. `recorder` may be null.
  Execution(const MethodFacts& facts, PlanCache* plans, Recorder* recorder)
      : facts_(facts),
        plans_(plans),
        recorder_(recorder),
        values_(facts.graph().value_id_limit()) {}

  absl::Status RunBlock(const Block& block, Stack& stack) {
    const Node* node = block.first();
    for (c10::IValue& parameter : stack) {
      if (node->kind() != NodeKind::kPlaceholder) break;
      values_[node->result()->id()] = std::move(parameter);
      node = node->next();
    }
    while (node != block.output()) {
      if (plans_ != nullptr && facts_.IsWorthPlanning(*node)) {
        ABSL_ASSIGN_OR_RETURN(node, RunStretch(*node));
        if (node == block.output()) break;
      }
      ABSL_RETURN_IF_ERROR(RunNode(*node));
      node = node->next();
    }
    ABSL_ASSIGN_OR_RETURN(const Stack operands, OperandsOf(*node));
    Release(facts_.DeadAfter(*node));
    ABSL_ASSIGN_OR_RETURN(stack, EvaluateResults(*node, operands));
    return absl::OkStatus();
  }

 private:
  const c10::IValue& Variable(const Value& value) const {
    const c10::IValue* attribute = AttributeValue(value);
    return attribute != nullptr ? *attribute : values_[value.id()];
  }

  absl::StatusOr<Stack> OperandsOf(const Node& node) const {
    Stack operands;
    for (const Value* operand : node.operands()) {
      if (facts_.IsConstant(*operand)) {
        ABSL_ASSIGN_OR_RETURN(operands.emplace_back(),
                              facts_.Constant(*operand));
      } else {
        operands.push_back(Variable(*operand));
      }
    }
    return operands;
  }

  void Assign(absl::Span<const Value* const> values, Stack contents) {
    for (size_t i = 0; i < values.size(); ++i) {
      values_[values[i]->id()] = std::move(contents[i]);
    }
  }

  void Release(absl::Span<const Value* const> values) {
    for (const Value* value : values) values_[value->id()] = c10::IValue();
  }

  // Returns the first node that is left to run.
  absl::StatusOr<const Node*> RunStretch(const Node& start) {
    std::vector<at::Tensor> inputs;
    const std::shared_ptr<const Stretch> stretch = plans_->Get(
        start, [&](const Value& value) { return Variable(value); }, inputs);
    const Node* end = stretch->boundary.end;
    if (end == &start) return end;
    const absl::Status status =
        stretch->failure.ok()
            ? InContext("the plan of its region failed", CatchExceptions([&] {
                          return RunPlan(stretch, inputs);
                        }))
            : InContext("its region could not be planned", stretch->failure);
    // A plan has no side effects, so LibTorch can start the stretch over. An
    // error that is the model's own then comes again, as the interpreter's.
    for (const Node* node = &start; !status.ok() && node != end;
         node = node->next()) {
      ABSL_RETURN_IF_ERROR(RunNode(*node, status.message()));
    }
    return end;
  }

  absl::Status RunPlan(const std::shared_ptr<const Stretch>& stretch,
                       absl::Span<const at::Tensor> inputs) {
    size_t first_step = 0;
    if (recorder_ != nullptr) {
      first_step = recorder_->Add({stretch, &stretch->program});
      recorder_->StartClock();
    }
    ABSL_ASSIGN_OR_RETURN(Stack results,
                          plans_->Run(*stretch, inputs, [&](size_t step) {
                            if (recorder_ != nullptr)
                              recorder_->Charge(first_step + step);
                          }));
    Assign(stretch->boundary.outputs, std::move(results));
    Release(stretch->boundary.dead);
    return absl::OkStatus();
  }

  // `failure` is why the node's stretch runs without its plan, if it does.
  absl::Status RunNode(const Node& node, absl::string_view failure = "") {
    if (facts_.IsWork(node)) {
      ABSL_RETURN_IF_ERROR(Call(node, failure));
    }
    Release(facts_.DeadAfter(node));
    return absl::OkStatus();
  }

  absl::Status Call(const Node& node, absl::string_view failure) {
    ABSL_ASSIGN_OR_RETURN(const Stack operands, OperandsOf(node));
    Stack results;
    if (recorder_ != nullptr) recorder_->StartClock();
    ABSL_RETURN_IF_ERROR(facts_.call(node).Run(
        operands, results, [&](const Block& block, Stack& stack) {
          return RunBlock(block, stack);
        }));
    if (recorder_ != nullptr && node.blocks().empty() &&
        !node.Has(Trait::kViewOrQuery) &&
        absl::c_any_of(results, std::mem_fn(&c10::IValue::isTensor))) {
      recorder_->Charge(recorder_->Add(&node, [&] {
        return DescribeFallback(
            node, failure.empty() ? WhyNotPlanned(node) : std::string(failure));
      }));
    }
    Assign(node.results(), std::move(results));
    return absl::OkStatus();
  }

  std::string WhyNotPlanned(const Node& node) const {
    if (plans_ == nullptr) return "tuned kernels are off";
    if (!facts_.MayTrace(node)) {
      return "it may have side effects, or shapes that depend on data";
    }
    if (!facts_.IsWorthPlanning(node)) {
      return "no convolution or matrix product follows it";
    }
    return IsInPlace(node)
               ? "it writes a view, or a tensor from outside the plan"
               : "with these operands it cannot be planned ahead";
  }

  const MethodFacts& facts_;
  PlanCache* plans_;
  Recorder* recorder_;
  std::vector<c10::IValue> values_;
};

}  // namespace
}  // namespace tuned

class Engine::Impl {
 public:
  Impl(const Model& model, std::unique_ptr<tuned::MethodFacts> facts,
       const EngineOptions& options)
      : model_(model),
        options_(options),
        prepared_(std::make_shared<Prepared>(std::move(facts), options)) {}

  absl::StatusOr<Values> Run(Values inputs, tuned::Recorder* recorder) {
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Prepared> prepared,
                          CatchExceptions([&] { return Current(); }));
    const Graph& graph = prepared->facts->graph();
    return CheckedCall(model_, graph, std::move(inputs), [&](Stack& stack) {
      const c10::AutoGradMode no_autograd(false);
      const bool autocast = !c10::impl::tls_is_dispatch_key_excluded(
          c10::DispatchKey::AutocastCPU);
      tuned::Execution execution(
          *prepared->facts,
          options_.onednn && !autocast ? &prepared->plans : nullptr, recorder);
      return execution.RunBlock(graph.body(), stack);
    });
  }

  absl::StatusOr<Plan> Record(const Values& inputs, int timed_calls) {
    tuned::Recorder recorder;
    for (int call = 0; call <= timed_calls; ++call) {
      if (call > 0) recorder.BeginTimedCall();
      ABSL_ASSIGN_OR_RETURN(Values copy,
                            CatchExceptions([&]() -> absl::StatusOr<Values> {
                              return DeepCopy(inputs);
                            }));
      ABSL_RETURN_IF_ERROR(Run(std::move(copy), &recorder).status());
    }
    return std::move(recorder).Finish();
  }

  EngineStats stats() const {
    const std::scoped_lock lock(mutex_);
    return prepared_->plans.stats();
  }

 private:
  // All that depends on the values of the model's constants.
  struct Prepared {
    Prepared(std::unique_ptr<tuned::MethodFacts> analyzed,
             const EngineOptions& options)
        : facts(std::move(analyzed)), plans(*facts, options) {}

    const std::unique_ptr<const tuned::MethodFacts> facts;
    tuned::PlanCache plans;
  };

  absl::StatusOr<std::shared_ptr<Prepared>> Current() {
    const std::scoped_lock lock(mutex_);
    if (!prepared_->facts->IsCurrent()) {
      ABSL_ASSIGN_OR_RETURN(
          std::unique_ptr<tuned::MethodFacts> facts,
          tuned::MethodFacts::Analyze(model_, prepared_->facts->graph()));
      prepared_ = std::make_shared<Prepared>(std::move(facts), options_);
    }
    return prepared_;
  }

  const Model& model_;
  const EngineOptions options_;
  mutable std::mutex mutex_;  // Guards what follows.
  std::shared_ptr<Prepared> prepared_;
};

absl::StatusOr<Engine> Engine::Create(const Model& model,
                                      EngineOptions options) {
  if (!ProcessorSupports(options.precision)) {
    ABSL_LOG_FIRST_N(WARNING, 1)
        << "this processor has no bfloat16 instructions, so models run in "
           "float32";
    options.precision = EnginePrecision::kFloat32;
  }
  return CatchExceptions([&]() -> absl::StatusOr<Engine> {
    ABSL_ASSIGN_OR_RETURN(const Graph* graph, model.FindMethod(options.method));
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<tuned::MethodFacts> facts,
                          tuned::MethodFacts::Analyze(model, *graph));
    return Engine(std::make_unique<Impl>(model, std::move(facts), options));
  });
}

Engine::Engine(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Engine::Engine(Engine&& other) noexcept = default;
Engine& Engine::operator=(Engine&& other) noexcept = default;
Engine::~Engine() = default;

absl::StatusOr<Values> Engine::Run(Values inputs) const {
  return impl_->Run(std::move(inputs), nullptr);
}

absl::StatusOr<Plan> Engine::Describe(const Values& inputs) const {
  return impl_->Record(inputs, 0);
}

absl::StatusOr<Plan> Engine::Profile(const Values& inputs, int runs) const {
  if (runs < 1) return absl::InvalidArgumentError("runs must be at least 1");
  return impl_->Record(inputs, runs);
}

EngineStats Engine::stats() const { return impl_->stats(); }

}  // namespace graft
