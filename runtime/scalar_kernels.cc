// Python's functions on numbers, as kernels. Where Python would grow an integer
// beyond 64 bits, these fail.

#include <ATen/core/ivalue.h>
#include <c10/util/Exception.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <variant>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"
#include "graft/model/python_number.h"
#include "graft/runtime/builtin_kernels.h"

namespace graft {
namespace {

using c10::IValue;

PythonNumber ToNumber(const IValue& value) {
  if (value.isBool()) return value.toBool();
  if (value.isInt()) return absl::int128(value.toInt());
  if (value.isUnsigned()) return absl::int128(value.toUInt());
  return value.toScalar().toDouble();
}

IValue FromNumber(const PythonNumber& number) {
  if (const bool* flag = std::get_if<bool>(&number)) return *flag;
  if (const double* real = std::get_if<double>(&number)) return *real;
  if (const std::optional<int64_t> integer = ToInt64(number)) return *integer;
  const absl::int128 wide = std::get<absl::int128>(number);
  TORCH_CHECK(wide > 0 && wide <= std::numeric_limits<uint64_t>::max(),
              "the result does not fit in 64 bits");
  return static_cast<uint64_t>(wide);
}

absl::Status Element(Stack& stack, BlockRunner) {
  TORCH_CHECK(stack.size() == 2, "it takes 2 positional arguments");
  const Stack elements = stack[0].isTuple()
                             ? stack[0].toTupleRef().elements().vec()
                             : stack[0].toList().vec();
  int64_t index = stack[1].toScalar().toLong();
  if (index < 0) index += std::ssize(elements);
  TORCH_CHECK(index >= 0 && index < std::ssize(elements), "index out of range");
  stack = {elements[index]};
  return absl::OkStatus();
}

absl::Status Sum(Stack& stack, BlockRunner) {
  TORCH_CHECK(stack.size() == 1, "it takes 1 positional argument");
  const PythonFunction& add = *FindPythonFunction("operator.add", 2);
  PythonNumber total = absl::int128(0);
  for (const IValue& term : stack[0].toListRef()) {
    total = add.call({total, ToNumber(term)});
  }
  stack = {FromNumber(total)};
  return absl::OkStatus();
}

}  // namespace

Kernel ScalarKernel(const Node& node) {
  if (node.target() == "operator.getitem") return Element;
  if (node.target() == "torch.sym_sum") return Sum;
  if (!IsPythonFunctionOfNumbers(node.target())) return {};
  return [function = FindPythonFunction(node.target(), node.args().size())](
             Stack& stack, BlockRunner) {
    if (function == nullptr) {
      return absl::InvalidArgumentError(absl::StrCat(
          "it does not take ", stack.size(), " positional arguments"));
    }
    std::vector<PythonNumber> numbers;
    for (const IValue& value : stack) numbers.push_back(ToNumber(value));
    stack = {FromNumber(function->call(numbers))};
    return absl::OkStatus();
  };
}

}  // namespace graft
