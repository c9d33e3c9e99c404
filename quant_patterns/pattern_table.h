#ifndef GRAFT_QUANT_PATTERNS_PATTERN_TABLE_H_
#define GRAFT_QUANT_PATTERNS_PATTERN_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/node.h"
#include "graft/quant_patterns/fusion.h"
#include "graft/quant_patterns/operator.h"

namespace graft {

// What quantization makes of a call of the dispatcher. table.proto explains the
// kinds.
struct Role {
  enum class Kind : uint8_t {
    kConvolution,
    kTransposedConvolution,
    kLinear,
    kMatrixProduct,
    kRecurrent,
    kArithmetic,
    kRearrangement,
    kActivation,
  };

  Kind kind = Kind::kActivation;
  // Positions among the call's arguments.
  size_t input = 0;
  std::optional<size_t> weight = {};
  std::optional<size_t> bias = {};
  std::optional<size_t> state_weight = {};
};

// Operators that run as one, in the order in which they run, with the choices
// at each step not yet multiplied out.
struct FusionPattern {
  struct Step {
    std::vector<Operator> choices;
    std::vector<size_t> operands;  // Where the previous step may enter.
  };

  std::vector<Step> steps;
  size_t base_index = 0;
};

// Which operators fuse, and which do the same work. Immutable.
//
//   ABSL_ASSIGN_OR_RETURN(PatternTable table, PatternTable::Parse(R"pb(
//     version: 1
//     extends: "x86"
//     aten_patterns {
//       step { function: "aten.linear" }
//       step { function: "aten.softplus" }
//     })pb"));
class PatternTable {
 public:
  // "native", "x86", "fbgemm", "qnnpack" and "onednn".
  static std::vector<std::string> Backends();
  static absl::StatusOr<PatternTable> ForBackend(absl::string_view backend);
  // The table for "x86".
  static const PatternTable& Default();
  // From a `Table` of table.proto, as text. Fails if that is empty, or has a
  // part that can match nothing.
  static absl::StatusOr<PatternTable> Parse(absl::string_view text);

  // The FX-style patterns of two operators or more, and every one again with an
  // observer and with a fake-quantize module at its end. A fusion that two
  // patterns give is there twice, as it is in PyTorch.
  std::vector<ReversedFusion> ReversedFusions() const;
  // FX-style and ATen patterns alike, without those ends.
  absl::Span<const FusionPattern> patterns() const { return patterns_; }

  // The FX-style sets of related operators.
  absl::Span<const std::vector<Operator>> related_sets() const;
  // True if some set, FX-style or ATen, has both. Symmetric.
  bool AreRelated(const Operator& a, const Operator& b) const;
  // True if the two calls are of one operator, or of related ones.
  bool AreRelated(const Node& a, const Node& b) const;

  // Nothing for a node that quantization leaves alone.
  std::optional<Role> RoleOf(const Node& node) const;
  // False for a table under which nothing can be quantized.
  bool HasWeightedRole() const;
  // The functions that the ATen patterns and the roles name, sorted.
  std::vector<std::string> AtenFunctions() const;

 private:
  class Loader;
  PatternTable() = default;

  // In both lists, the FX-style entries come first.
  std::vector<FusionPattern> patterns_;
  size_t num_fx_patterns_ = 0;
  std::vector<std::vector<Operator>> related_;
  size_t num_fx_related_ = 0;
  absl::flat_hash_map<Operator, std::vector<size_t>> sets_by_operator_;
  absl::flat_hash_map<Operator, Role> roles_;
};

}  // namespace graft

#endif  // GRAFT_QUANT_PATTERNS_PATTERN_TABLE_H_
