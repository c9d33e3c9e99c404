#include "graft/workflows/reduce/criteria.h"

#include <ATen/core/Tensor.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/model/model_file.h"
#include "graft/numeric_suite/random_state.h"
#include "graft/ops/quantization.h"
#include "graft/runtime/agreement.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/engine.h"

namespace graft {
namespace {

constexpr double kFloatTolerance = 1e-4;
// One rounding that goes the other way moves a result by a whole step.
constexpr double kRoundedTolerance = 0.05;

// What goes wrong on the way is printed, for the message about a first model
// that is not interesting.
bool HoldsFor(const std::string& file,
              absl::FunctionRef<absl::StatusOr<bool>(Model&)> test) {
  const absl::StatusOr<bool> holds =
      CatchExceptions([&]() -> absl::StatusOr<bool> {
        ABSL_ASSIGN_OR_RETURN(Model model, LoadModel(file));
        return test(model);
      });
  if (!holds.ok()) absl::FPrintF(stderr, "%s\n", holds.status().message());
  return holds.value_or(false);
}

bool RoundsCoarsely(const Node* node) {
  return IsQuantize(*node) ||
         std::ranges::any_of(node->results(), [](const Value* result) {
           return result->type().dtype == DType::kFloat16 ||
                  result->type().dtype == DType::kBFloat16;
         });
}

bool Differs(c10::IValue expected, c10::IValue actual, double tolerance) {
  double largest = 0;
  if (expected.isTensor() && actual.isTensor() &&
      expected.toTensor().numel() > 0) {
    const at::Tensor left = expected.toTensor();
    const at::Tensor right = actual.toTensor();
    // Bytes are rounded numbers, where other integers are indices or counts.
    const bool bytes = left.dtype() == at::kChar || left.dtype() == at::kByte;
    if (bytes && right.dtype() == left.dtype()) {
      expected = left.to(at::kFloat);
      actual = right.to(at::kFloat);
    }
    if (bytes || left.is_floating_point() || left.is_complex()) {
      const at::Tensor real = left.is_complex() ? left.abs() : left;
      largest =
          real.to(at::kDouble).nan_to_num(0, 0, 0).abs().max().item<double>();
    }
  }
  return !CompareElements({expected}, {actual},
                          {.absolute = tolerance * largest, .relative = 0})
              .ok();
}

absl::StatusOr<bool> CompareEngines(const Model& model,
                                    const EngineOptions& options,
                                    std::optional<double> tolerance) {
  const bool coarse =
      options.precision != EnginePrecision::kFloat32 ||
      std::ranges::any_of(model.graph().AllNodes(), RoundsCoarsely);
  const double share =
      tolerance.value_or(coarse ? kRoundedTolerance : kFloatTolerance);
  ABSL_ASSIGN_OR_RETURN(const Model copy, model.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter oracle, Interpreter::Create(copy));
  ABSL_ASSIGN_OR_RETURN(const Engine engine, Engine::Create(model, options));
  // The second call replays the plan, and shows what the first left in state.
  for (int call = 0; call < 2; ++call) {
    Values left = DeepCopy(model.sample_inputs().value_or(Values()));
    Values right = DeepCopy(left);
    const RandomState random;
    const absl::StatusOr<Values> expected = oracle.Run(left);
    if (!expected.ok() && call > 0) return false;
    ABSL_RETURN_IF_ERROR(expected.status());
    random.Restore();
    const absl::StatusOr<Values> actual = engine.Run(right);
    if (!actual.ok() || actual->size() != expected->size()) return true;
    left.insert(left.end(), expected->begin(), expected->end());
    right.insert(right.end(), actual->begin(), actual->end());
    for (size_t i = 0; i < left.size(); ++i) {
      if (Differs(left[i], right[i], share)) return true;
    }
  }
  return false;
}

}  // namespace

Criterion CommandSucceeds(std::vector<std::string> command) {
  return {[command = std::move(command)](const std::string& file) {
    if (command.empty()) return false;
    std::vector<std::string> words = command;
    words.push_back(file);
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    execvp(arguments.front(), arguments.data());
    std::perror(arguments.front());
    return false;
  }};
}

Criterion EngineDiffers(EngineOptions options,
                        std::optional<double> tolerance) {
  return {
      .holds =
          [options = std::move(options), tolerance](const std::string& file) {
            return HoldsFor(file, [&](const Model& model) {
              return CompareEngines(model, options, tolerance);
            });
          },
      .crash_counts = true};
}

Criterion OptimizeDiffers(OptimizeOptions options) {
  options.freeze.folds.example_inputs.reset();  // Each candidate has its own.
  options.verify = true;
  options.find_culprit = false;
  options.progress = nullptr;
  return {.holds =
              [options = std::move(options)](const std::string& file) {
                return HoldsFor(
                    file, [&](Model& model) -> absl::StatusOr<bool> {
                      ABSL_ASSIGN_OR_RETURN(const OptimizeReport report,
                                            OptimizeAndCheck(model, options));
                      return !report.ok();
                    });
              },
          .crash_counts = true};
}

Criterion Satisfies(std::function<bool(const Model& candidate)> predicate) {
  return {.holds =
              [predicate = std::move(predicate)](const std::string& file) {
                const absl::StatusOr<Model> model = LoadModel(file);
                return model.ok() && predicate(*model);
              },
          .own_process = false};
}

}  // namespace graft
