#include "graft/runtime/tuned/engine.h"

#include <memory>
#include <utility>

#include "absl/log/absl_log.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/runtime/tuned/engine_core.h"

namespace graft {
namespace {

absl::StatusOr<Plan> Record(tuned::EngineCore& core, const Values& inputs,
                            int timed_calls) {
  return tuned::RecordCalls(
      inputs, timed_calls, [&](Values copy, tuned::Recorder& recorder) {
        return core.RunOnModel(std::move(copy), &recorder).status();
      });
}

}  // namespace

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
    return Engine(
        std::make_shared<tuned::EngineCore>(model, std::move(facts), options));
  });
}

Engine::Engine(std::shared_ptr<tuned::EngineCore> core)
    : core_(std::move(core)) {}
Engine::Engine(Engine&& other) noexcept = default;
Engine& Engine::operator=(Engine&& other) noexcept = default;
Engine::~Engine() = default;

absl::StatusOr<Values> Engine::Run(Values inputs) const {
  return core_->RunOnModel(std::move(inputs), nullptr);
}

absl::StatusOr<Plan> Engine::Describe(const Values& inputs) const {
  return Record(*core_, inputs, 0);
}

absl::StatusOr<Plan> Engine::Profile(const Values& inputs, int runs) const {
  if (runs < 1) return absl::InvalidArgumentError("runs must be at least 1");
  return Record(*core_, inputs, runs);
}

EngineStats Engine::stats() const { return core_->stats(); }

}  // namespace graft
