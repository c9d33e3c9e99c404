#include "graft/numeric_suite/logged/tensor_logger.h"

#include <ATen/core/Tensor.h>

#include <string>
#include <utility>
#include <vector>

#include "graft/model/exceptions.h"

namespace graft {

absl::Status TensorLogger::After(const Node& node,
                                 absl::Span<c10::IValue> results) {
  return CatchExceptions([&] {
    for (const Value* result : node.results()) {
      const absl::string_view name = names_.NameOf(*result);
      const c10::IValue& value = results[result->index()];
      // A region's inputs and its call's results are values that were logged
      // where they were made, and may have been written since.
      if (name.empty() || !value.isTensor() || !value.toTensor().defined() ||
          node.kind() == NodeKind::kPlaceholder ||
          !seen_.emplace(name).second) {
        continue;
      }
      const at::Tensor& tensor = value.toTensor();
      logged_.push_back({std::string(name), tensor.is_quantized()
                                                ? tensor.dequantize()
                                                : tensor.detach().clone()});
    }
    return absl::OkStatus();
  });
}

std::vector<NamedValue> TensorLogger::Take() {
  seen_.clear();
  return std::exchange(logged_, {});
}

}  // namespace graft
