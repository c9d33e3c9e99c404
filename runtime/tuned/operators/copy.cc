// The calls that only move elements.

#include <cstddef>
#include <optional>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "graft/runtime/tuned/operators/families.h"

namespace graft::tuned {
namespace {

bool IsCopy(const Call& call, const at::Tensor& result) {
  const absl::string_view name = call.name();
  // Windowed attention pads its images even where they need none.
  const c10::IValue widths = call.arg("pad");
  const bool pads_nothing =
      name == "pad" && widths.isList() &&
      absl::c_all_of(widths.toListRef(), [](const c10::IValue& width) {
        return width.isInt() && width.toInt() == 0;
      });
  const bool reshapes =
      name == "reshape" || name == "reshape_as" || name == "flatten";
  if (!pads_nothing && !reshapes && name != "clone" && name != "contiguous" &&
      name != "to" && name != "_to_copy") {
    return false;
  }
  const c10::IValue source = call.arg(size_t{0});
  return source.isTensor() &&
         source.toTensor().scalar_type() == result.scalar_type() &&
         (result.is_contiguous() ||
          source.toTensor().sizes() == result.sizes());
}

}  // namespace

Recognized RecognizeCopy(const Call& call, const at::Tensor& result) {
  if (!IsCopy(call, result)) return std::nullopt;
  return Operation{
      .what = Copy(),
      .inputs = {call.storages().OperandOf(call.arg(size_t{0}).toTensor())}};
}

// Nothing writes an array that is still needed, so a copy can be its source
// until a reader needs another layout.
absl::Status AddSteps(const Copy& /*copy*/, Lowering& lowering) {
  lowering.builder().Settle(lowering.output(), lowering.Input(0));
  return absl::OkStatus();
}

}  // namespace graft::tuned
