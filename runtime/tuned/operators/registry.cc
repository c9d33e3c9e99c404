#include "graft/runtime/tuned/operators/registry.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <variant>

#include "graft/runtime/tuned/operators/families.h"

namespace graft::tuned {
namespace {

// Of two that know an operator, the first has the better kernel.
constexpr std::array kRecognizers = {
    RecognizeAttention,    RecognizeConcat,    RecognizeCopy,
    RecognizeGather,       RecognizeMatmul,    RecognizeNormalization,
    RecognizePointwise,    RecognizeMasks,     RecognizePooling,
    RecognizeQuantization, RecognizeRecurrent, RecognizeReduction,
    RecognizeRemap,        RecognizeResize,    RecognizeSoftmax,
    RecognizeUpdate,
};

constexpr std::array kForecasters = {
    ForecastAttention, ForecastConcat,       ForecastCopy,
    ForecastGather,    ForecastMatmul,       ForecastNormalization,
    ForecastPointwise, ForecastQuantization, ForecastRecurrent,
    ForecastReduction, ForecastRemap,        ForecastSoftmax,
    ForecastUpdate,
};

bool MakesAnyType(const Operation& operation) {
  return operation.quantization || operation.As<Copy>() != nullptr ||
         operation.As<Concat>() != nullptr ||
         operation.As<Update>() != nullptr ||
         (operation.kernel() != nullptr && operation.kernel()->MakesAnyType());
}

absl::Status AddSteps(const std::shared_ptr<const Kernel>& kernel,
                      Lowering& lowering) {
  return kernel->Lower(lowering);
}

}  // namespace

Forecast ForecastOf(const Call& call) {
  int& family = call.memory().forecaster;
  for (family = std::max(family, 0); family < std::ssize(kForecasters);
       ++family) {
    if (std::optional<Forecast> found = kForecasters[family](call)) {
      return *std::move(found);
    }
  }
  return {};
}

absl::StatusOr<Operation> Recognize(const Call& call,
                                    const at::Tensor& result) {
  if (result.numel() == 0) return Decline("its result is empty");
  int& last = call.memory().recognizer;
  Recognized found = last == CallMemory::kUnknown
                         ? std::nullopt
                         : kRecognizers[last](call, result);
  for (int family = 0; !found && family < std::ssize(kRecognizers); ++family) {
    found = kRecognizers[family](call, result);
    if (found && found->ok()) last = family;
  }
  const bool gives_floats = IsFloat(result.scalar_type());
  if (found && (!found->ok() || gives_floats || MakesAnyType(**found))) {
    return *std::move(found);
  }
  return Decline(gives_floats ? "no tuned kernel does this"
                              : "no tuned kernel does this for its dtype");
}

absl::Status AddSteps(Lowering& lowering) {
  return std::visit([&](const auto& what) { return AddSteps(what, lowering); },
                    lowering.operation().what);
}

}  // namespace graft::tuned
