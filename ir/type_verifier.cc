// VerifyTypes().

#include <cstddef>
#include <memory>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/abridge.h"
#include "graft/ir/trial_run.h"
#include "graft/ir/verifier.h"

namespace graft {
namespace {

bool Contradicts(const TrialRun::Observation& seen, const Type& stated) {
  const Type& actual = seen.type;
  if (!stated.is_tensor() || !actual.is_tensor()) return false;
  if (stated.dtype && actual.dtype && stated.dtype != actual.dtype) return true;
  if (!stated.shape || !actual.shape) return false;
  if (stated.rank() != actual.rank()) return seen.certain;
  for (size_t axis = 0; seen.certain && axis < stated.shape->size(); ++axis) {
    const Dim& dim = (*stated.shape)[axis];
    if (dim.is_static() && dim != (*actual.shape)[axis]) return true;
  }
  return false;
}

}  // namespace

absl::Status VerifyTypes(const Graph& graph) {
  const auto* runner = dynamic_cast<const TrialRunner*>(&graph.schemas());
  if (runner == nullptr) {
    return absl::FailedPreconditionError(
        "the graph's registry cannot run operators, so its types cannot be "
        "checked");
  }
  for (const Node* node : graph.AllNodes()) {
    if (node->schema() == nullptr) continue;
    const std::unique_ptr<TrialRun> run = runner->StartTrialRun(/*variant=*/0);
    if (!run->Run(*node).ok()) continue;
    for (const Value* result : node->results()) {
      const TrialRun::Observation seen = run->Observe(*result);
      if (!Contradicts(seen, result->type())) continue;
      return Abridged(absl::InvalidArgumentError(
          absl::StrCat(node->label(), ": %", result->name(), " is said to be ",
                       result->type().ToString(), ", but ", node->op(),
                       " gives ", seen.type.ToString())));
    }
  }
  return absl::OkStatus();
}

}  // namespace graft
