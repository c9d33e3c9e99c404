#include "graft/model/call.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/grad_mode.h>

#include <optional>
#include <vector>

#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"

namespace graft {
namespace {

// An input that the graph gets a copy of, and may write.
struct WrittenCopy {
  at::Tensor given;
  at::Tensor copy;
  at::Tensor before;
};

std::vector<WrittenCopy> WrittenCopies(const Graph& graph, const Values& given,
                                       const Stack& checked) {
  std::vector<WrittenCopy> copies;
  std::optional<Effects> effects;
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i].isTensor() || !checked[i].isTensor()) continue;
    const at::Tensor& copy = checked[i].toTensor();
    if (copy.is_same(given[i].toTensor())) continue;
    if (!effects) effects.emplace(graph);
    if (effects->IsWritten(*graph.inputs()[i])) {
      copies.push_back({given[i].toTensor(), copy, copy.clone()});
    }
  }
  return copies;
}

void WriteBack(const std::vector<WrittenCopy>& copies) {
  const at::NoGradGuard no_grad;
  for (const auto& [given, copy, before] : copies) {
    // A write to any input counts for all, since they may share memory.
    if (!MakePayload(copy)->SameValue(*MakePayload(before))) given.copy_(copy);
  }
}

}  // namespace

absl::StatusOr<Values> CheckedCall(
    const Model& model, const Graph& graph, Values inputs,
    absl::FunctionRef<absl::Status(Stack&)> run) {
  return CatchExceptions([&]() -> absl::StatusOr<Values> {
    ABSL_ASSIGN_OR_RETURN(Stack stack, CheckInputs(model, graph, inputs));
    const std::vector<WrittenCopy> copies = WrittenCopies(graph, inputs, stack);
    inputs.clear();  // So that an input is freed after its last use.
    ABSL_RETURN_IF_ERROR(run(stack));
    WriteBack(copies);
    return stack;
  });
}

}  // namespace graft
