#ifndef GRAFT_RUNTIME_TUNED_DATAFLOW_USAGE_H_
#define GRAFT_RUNTIME_TUNED_DATAFLOW_USAGE_H_

#include <cstddef>
#include <vector>

#include "graft/runtime/tuned/dataflow/dataflow.h"

namespace graft::tuned {

// Who makes each array, and how often it is read. It is valid while no
// operation is added or removed.
class Usage {
 public:
  explicit Usage(const Dataflow& dataflow)
      : producers_(dataflow.arrays.size()), reads_(dataflow.arrays.size()) {
    for (size_t array = 0; array < reads_.size(); ++array) {
      reads_[array] = dataflow.arrays[array].escapes ? 1 : 0;
    }
    for (const Operation& operation : dataflow.operations) {
      for (const Operand& input : operation.inputs) ++reads_[input.array];
      for (const int output : operation.outputs) {
        producers_[output] = &operation;
      }
    }
  }

  // Null for an input or a constant.
  const Operation* producer(const Operand& operand) const {
    return producers_[operand.array];
  }
  // The producer, if `operand` is all that reads it.
  const Operation* exclusive_producer(const Operand& operand) const {
    return reads_[operand.array] == 1 ? producer(operand) : nullptr;
  }

 private:
  std::vector<const Operation*> producers_;
  std::vector<int> reads_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_DATAFLOW_USAGE_H_
