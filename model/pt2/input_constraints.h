#ifndef GRAFT_MODEL_PT2_INPUT_CONSTRAINTS_H_
#define GRAFT_MODEL_PT2_INPUT_CONSTRAINTS_H_

#include <ATen/core/ivalue.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"
#include "graft/model/pt2/expression.h"

namespace graft::pt2 {

// What an exported program assumes of its inputs, beyond their types.
struct InputConstraints {
  struct Range {
    Expression size;
    std::optional<int64_t> min;
    std::optional<int64_t> max;
  };
  struct Guard {
    std::string code;
    Expression condition;
  };

  // Checks that constant inputs have their value, that related sizes agree and
  // lie in their ranges, and that the guards hold. What cannot be evaluated
  // passes.
  absl::Status Check(const Graph& graph,
                     absl::Span<const c10::IValue> inputs) const;

  std::vector<Range> ranges;
  std::vector<Guard> guards;
  // How guards refer to inputs: "L['batch']['ids']" to "batch_ids".
  absl::flat_hash_map<std::string, std::string> input_by_path;
  // The symbol that each dynamic integer input stands for, by the input's name.
  absl::flat_hash_map<std::string, Expression> integer_inputs;
};

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_INPUT_CONSTRAINTS_H_
