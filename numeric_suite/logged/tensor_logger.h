#ifndef GRAFT_NUMERIC_SUITE_LOGGED_TENSOR_LOGGER_H_
#define GRAFT_NUMERIC_SUITE_LOGGED_TENSOR_LOGGER_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"
#include "graft/model/tensor_file.h"
#include "graft/numeric_suite/logged/tensor_names.h"
#include "graft/runtime/interpreter.h"

namespace graft {

// Keeps a copy of each tensor that has a name, as interpreters run a model or
// its regions. Not thread-safe.
//
//   TensorLogger logger(model.graph());
//   ABSL_RETURN_IF_ERROR(interpreter.Run(inputs, &logger).status());
//   ABSL_RETURN_IF_ERROR(WriteTensorFile(logger.Take(), "logs/0.safetensors"));
class TensorLogger final : public Watcher {
 public:
  // `graph` is the whole model's, as it was before any partition.
  explicit TensorLogger(const Graph& graph) : names_(graph) {}

  absl::Status After(const Node& node,
                     absl::Span<c10::IValue> results) override;

  // Ends one call of the model, and returns its tensors in order.
  std::vector<NamedValue> Take();

 private:
  TensorNames names_;
  absl::flat_hash_set<std::string> seen_;
  std::vector<NamedValue> logged_;
};

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_LOGGED_TENSOR_LOGGER_H_
