// A pattern stands for many graphs. A form is one of them, with every choice
// made but that of its inputs.

#ifndef GRAFT_WORKFLOWS_CHECK_FORM_H_
#define GRAFT_WORKFLOWS_CHECK_FORM_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/ir/graph.h"
#include "graft/matcher/pattern.h"
#include "graft/workflows/check/dice.h"
#include "graft/workflows/check/example.h"

namespace graft::checking {

// A place for an operand: an input or an attribute of the pattern, or an
// argument that it leaves open.
struct Slot {
  const Value* value = nullptr;
  const Node* reader = nullptr;  // The first.
  std::string parameter = {};    // Of that call; empty if it has no schema.
  std::string type = {};         // As a schema spells it: "Tensor?", "int[2]".
  std::optional<int64_t> position = {};  // If it is an element of a list.
  // Every reader takes a Python number in place of this tensor.
  bool takes_number = false;
  // What the pattern was written with, if it says. A tensor may lack elements.
  std::optional<Operand> hint = {};
};

struct Form {
  // The slots that `value` is computed from.
  std::vector<size_t> SlotsBehind(const Value& value) const;

  // Its slots are placeholders or attributes, and every call has an overload.
  Graph graph;
  std::vector<Slot> slots = {};  // In the order in which they are first read.
  std::vector<const Node*> calls = {};
};

// Chooses among the pattern's alternatives, the members of its families, the
// overloads of its operators and the orders of their operands. Fails if that
// choice makes no graph; another may.
absl::StatusOr<Form> ChooseForm(const Pattern& pattern, Dice& dice);

// The numbers in a pattern's calls and conditions. Inputs near them, and sizes
// equal to them, are worth trying.
std::vector<double> NamedNumbers(const Pattern& pattern, const Form& form);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_FORM_H_
