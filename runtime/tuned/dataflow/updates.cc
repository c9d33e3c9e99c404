#include "graft/runtime/tuned/dataflow/updates.h"

#include <vector>

#include "absl/container/flat_hash_map.h"

namespace graft::tuned {

void UpdateInPlace(Dataflow& dataflow) {
  const auto is_whole = [&](const Operand& operand) {
    return operand.geometry.SameAs(dataflow.arrays[operand.array].geometry);
  };
  absl::flat_hash_map<int, int> originals;  // Of the changed copies.
  absl::flat_hash_map<int, int> replaced;
  for (Operation& operation : dataflow.operations) {
    for (Operand& input : operation.inputs) {
      if (const auto found = replaced.find(input.array);
          found != replaced.end()) {
        input.array = found->second;
      }
    }
    const auto* update = operation.As<Update>();
    if (update == nullptr || !is_whole(operation.inputs[0])) continue;
    const int target = operation.inputs[0].array;
    if (!dataflow.WritesInput(operation)) {
      originals[operation.outputs.front()] = target;
      continue;
    }
    const Operand& source = operation.inputs[1];
    const auto original = originals.find(source.array);
    Array& copy = dataflow.arrays[source.array];
    if (update->axis || original == originals.end() ||
        original->second != target || copy.escapes || !is_whole(source) ||
        !copy.geometry.SameAs(dataflow.arrays[target].geometry)) {
      continue;
    }
    copy = dataflow.arrays[target];
    replaced[operation.outputs.front()] = source.array;
  }
  std::erase_if(dataflow.operations, [&](const Operation& operation) {
    return replaced.contains(operation.outputs.front());
  });
}

}  // namespace graft::tuned
