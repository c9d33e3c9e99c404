// Python's arithmetic, which a model's sizes and guards are written in:
// division rounds down, a remainder has the sign of the divisor, True is 1, and
// a float is a double.

#ifndef GRAFT_MODEL_PYTHON_NUMBER_H_
#define GRAFT_MODEL_PYTHON_NUMBER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>

#include "absl/numeric/int128.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace graft {

using PythonNumber = std::variant<bool, absl::int128, double>;

bool IsTrue(const PythonNumber& number);
// Empty unless `number` is whole and fits.
std::optional<int64_t> ToInt64(const PythonNumber& number);

struct PythonFunction {
  absl::string_view name;  // "operator.add", "math.floor", "torch.sym_max".
  size_t arity;
  // Takes `arity` numbers. Throws std::domain_error where Python would raise,
  // and for an integer of more than 120 bits.
  PythonNumber (*call)(absl::Span<const PythonNumber>);
};

// Null if there is none.
const PythonFunction* FindPythonFunction(absl::string_view name, size_t arity);
bool IsPythonFunctionOfNumbers(absl::string_view name);

}  // namespace graft

#endif  // GRAFT_MODEL_PYTHON_NUMBER_H_
