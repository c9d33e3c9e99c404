#include "graft/workflows/reduce/sizes.h"

#include <ATen/core/Tensor.h>

#include <functional>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/workflows/reduce/candidate.h"
#include "graft/workflows/reduce/observation.h"

namespace graft::reducing {
namespace {

struct Change {
  Extent extent;
  int64_t size;
  // Takes the elements of integer tensors for indices along the extent.
  bool wraps_indices;

  // `input` is nothing for a weight.
  c10::IValue Apply(const c10::IValue& value,
                    std::optional<size_t> input) const {
    if (!value.isTensor() || (extent.input && extent.input != input)) {
      return value;
    }
    at::Tensor tensor = value.toTensor().detach();
    for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
      if (extent.input ? axis == extent.axis
                       : tensor.size(axis) == extent.size) {
        tensor = tensor.narrow(axis, 0, size).clone();
      }
    }
    if (wraps_indices &&
        (tensor.dtype() == at::kLong || tensor.dtype() == at::kInt)) {
      tensor = tensor.remainder(size);
    }
    return tensor;
  }

  Argument Apply(const Argument& argument) const {
    if (argument.AsInt() == extent.size) return size;
    if (argument.list() == nullptr) return argument;
    Argument::List list;
    for (const Argument& item : *argument.list()) list.push_back(Apply(item));
    return list;
  }
};

// Not a stride, a padding or an axis, which may be the same number by chance.
bool StatesSizes(const Schema::Slot& parameter) {
  return absl::StrContains(parameter.name, "size") ||
         absl::StrContains(parameter.name, "shape") ||
         parameter.name == "groups" || parameter.name == "end";
}

absl::StatusOr<Model> Changed(const Model& model, const Change& change) {
  Model draft = Draft(model);
  Graph& graph = draft.graph();
  for (Node* node : graph.AllNodes()) {
    if (node->kind() == NodeKind::kGetAttr) {
      graph.SetAttribute(
          node, {node->attribute().role,
                 MakePayload(change.Apply(*AttributeValue(*node->result()),
                                          std::nullopt))});
      continue;
    }
    // What the run does not come to has no known sizes any more.
    for (Value* result : node->results()) {
      Type type = result->type();
      if (type.shape) type.shape.emplace(type.shape->size());
      result->set_type(std::move(type));
    }
    if (node->schema() == nullptr || change.extent.input) continue;
    const std::vector<Schema::Slot>& parameters = node->schema()->parameters;
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (!StatesSizes(parameters[i])) continue;
      graph.SetArgument(node, i, change.Apply(node->arg(i)));
    }
  }
  Values samples = *model.sample_inputs();
  for (size_t i = 0; i < samples.size(); ++i) {
    samples[i] = change.Apply(samples[i], i);
  }
  draft.set_sample_inputs(std::move(samples));
  const Observation seen = Observe(draft);
  ABSL_RETURN_IF_ERROR(seen.outcome);
  Specialize(seen, draft);
  return Finish(std::move(draft), model);
}

}  // namespace

std::vector<Extent> SharedExtents(const Model& model) {
  std::set<int64_t, std::greater<>> sizes;
  for (const Extent& extent : InputExtents(model)) sizes.insert(extent.size);
  for (const Node* node : model.graph().AllNodes()) {
    if (node->kind() != NodeKind::kGetAttr) continue;
    if (const auto weight = node->result()->type().static_sizes()) {
      sizes.insert(weight->begin(), weight->end());
    }
  }
  std::vector<Extent> extents;
  for (const int64_t size : sizes) extents.push_back({size});
  return extents;
}

std::vector<Extent> InputExtents(const Model& model) {
  const Values& samples = *model.sample_inputs();
  std::vector<Extent> extents;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (!samples[i].isTensor()) continue;
    const at::Tensor& tensor = samples[i].toTensor();
    for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
      extents.push_back({tensor.size(axis), i, axis});
    }
  }
  return extents;
}

absl::StatusOr<Model> Shrink(const Model& model, const Extent& extent,
                             int64_t size) {
  absl::StatusOr<Model> smaller = Changed(model, {extent, size, false});
  if (smaller.ok() || extent.input) return smaller;
  return Changed(model, {extent, size, true});
}

}  // namespace graft::reducing
