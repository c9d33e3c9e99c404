#include "graft/runtime/tuned/operators/registry.h"

#include <array>
#include <memory>
#include <utility>
#include <variant>

#include "graft/runtime/tuned/operators/families.h"

namespace graft::tuned {
namespace {

constexpr std::array kFamilies = {
    RecognizeAttention, RecognizeConcat,        RecognizeCopy,
    RecognizeMatmul,    RecognizeNormalization, RecognizePointwise,
    RecognizePooling,   RecognizeQuantization,
};

absl::Status AddSteps(const std::shared_ptr<const Kernel>& kernel,
                      Lowering& lowering) {
  return kernel->Lower(lowering);
}

}  // namespace

absl::StatusOr<Operation> Recognize(const Call& call,
                                    const at::Tensor& result) {
  if (result.numel() == 0) return Decline("its result is empty");
  const bool gives_floats = result.scalar_type() == at::kFloat;
  for (const auto recognize : kFamilies) {
    Recognized found = recognize(call, result);
    if (!found) continue;
    if (!found->ok() || gives_floats || (*found)->quantization ||
        (*found)->As<Copy>() != nullptr) {
      return *std::move(found);
    }
    break;
  }
  return Decline(gives_floats ? "no tuned kernel does this"
                              : "its result is not float32");
}

absl::Status AddSteps(Lowering& lowering) {
  return std::visit([&](const auto& what) { return AddSteps(what, lowering); },
                    lowering.operation().what);
}

}  // namespace graft::tuned
