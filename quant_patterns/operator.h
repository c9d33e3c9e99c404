#ifndef GRAFT_QUANT_PATTERNS_OPERATOR_H_
#define GRAFT_QUANT_PATTERNS_OPERATOR_H_

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"
#include "graft/ir/node.h"
#include "graft/ir/type.h"

namespace graft {

// What a call calls, as the pattern tables name it.
struct Operator {
  enum class Kind : uint8_t { kFunction, kModule, kMethod };

  static Operator Function(absl::string_view name) {
    return {.kind = Kind::kFunction, .name = std::string(name)};
  }
  static Operator Module(absl::string_view name) {
    return {.kind = Kind::kModule, .name = std::string(name)};
  }
  static Operator Method(absl::string_view name,
                         std::optional<DType> argument = std::nullopt) {
    return {
        .kind = Kind::kMethod, .name = std::string(name), .argument = argument};
  }

  // True if `node` calls this. A module matches its subclasses, and an operator
  // of the dispatcher matches its overloads and its in-place form.
  bool Matches(const Node& node) const;

  // "torch.relu", "torch.nn.ReLU()", ".relu", ".to(f16)".
  std::string ToString() const;

  auto operator<=>(const Operator&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Operator& op) {
    return Hash::combine(std::move(hash), op.kind, op.name, op.argument);
  }

  Kind kind = Kind::kFunction;
  std::string name = {};
  // What a method must be given after the tensor that it is called on.
  std::optional<DType> argument = {};
};

// What `node` calls: "aten.relu" for `aten.relu_.default`, and a module's own
// class. Nothing if it is not a call.
std::optional<Operator> OperatorOf(const Node& node);

}  // namespace graft

#endif  // GRAFT_QUANT_PATTERNS_OPERATOR_H_
