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
#include "graft/model/pt2/exported_input.h"
#include "graft/model/pt2/expression.h"

namespace graft::pt2 {

// What an exported program assumes of its inputs, beyond their types.
struct InputConstraints {
  struct Range {
    // torch.export assumes sizes of 2 or more, but lets 0 and 1 through.
    int64_t least() const { return min.value_or(0) > 2 ? *min : 0; }

    Expression size;
    std::optional<int64_t> min;
    std::optional<int64_t> max;
  };
  struct Guard {
    std::string code;
    std::optional<Expression> condition;  // Empty if it cannot be read.
  };
  // What a symbol of a guard stands for.
  struct Quantity {
    enum class Kind : uint8_t { kValue, kSize, kStride, kOffset };

    std::string input;
    Kind kind = Kind::kValue;
    int64_t dimension = 0;
  };

  // Checks that constant inputs have their value, that related sizes agree and
  // lie in their ranges, and that the guards hold. If any of that cannot be
  // evaluated, only the exported sizes pass.
  absl::Status Check(const Graph& graph,
                     absl::Span<const c10::IValue> inputs) const;

  // Gives each tensor the layout that it was exported with. May throw.
  void Arrange(const Graph& graph, absl::Span<c10::IValue> inputs) const;

  std::vector<Range> ranges;
  std::vector<Guard> guards;
  // By symbol: "L['batch']['ids'].size()[0]".
  absl::flat_hash_map<std::string, Quantity> quantities;
  // The rest are by the input's name.
  absl::flat_hash_map<std::string, ExportedInput> exported;
  // The symbol that each dynamic integer input stands for.
  absl::flat_hash_map<std::string, Expression> integer_inputs;
};

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_INPUT_CONSTRAINTS_H_
