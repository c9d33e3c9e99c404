// Python's rules, not C++'s: division rounds down, a remainder has the sign of
// the divisor, and True is 1. Where Python would grow an integer, this fails.

#include <ATen/core/ivalue.h>
#include <c10/util/Exception.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>

#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"
#include "graft/runtime/builtin_kernels.h"

namespace graft {
namespace {

using c10::IValue;

int64_t Int(const IValue& value) { return value.toScalar().toLong(); }
double Float(const IValue& value) { return value.toScalar().toDouble(); }
bool AnyFloat(const Stack& x) {
  return std::ranges::any_of(x, &IValue::isDouble);
}

int64_t Narrow(absl::int128 number) {
  TORCH_CHECK(number >= std::numeric_limits<int64_t>::min() &&
                  number <= std::numeric_limits<int64_t>::max(),
              "the result does not fit in 64 bits");
  return static_cast<int64_t>(number);
}

template <typename Operation>
IValue Arithmetic(const Stack& x) {
  if (AnyFloat(x)) return Operation()(Float(x[0]), Float(x[1]));
  return Narrow(Operation()(absl::int128(Int(x[0])), absl::int128(Int(x[1]))));
}

template <typename Comparison>
IValue Compare(const Stack& x) {
  if (AnyFloat(x)) return Comparison()(Float(x[0]), Float(x[1]));
  return Comparison()(Int(x[0]), Int(x[1]));
}

template <typename Operation>
IValue Bitwise(const Stack& x) {
  TORCH_CHECK(!AnyFloat(x), "a float has no bits to combine");
  const int64_t bits = Operation()(Int(x[0]), Int(x[1]));
  return x[0].isBool() && x[1].isBool() ? IValue(bits != 0) : IValue(bits);
}

// max and min give a float if either operand is one.
template <typename Comparison>
IValue Extreme(const Stack& x) {
  const IValue& chosen = Compare<Comparison>(x).toBool() ? x[0] : x[1];
  return AnyFloat(x) ? IValue(Float(chosen)) : chosen;
}

double Divisor(const Stack& x) {
  TORCH_CHECK(Float(x[1]) != 0, "division by zero");
  return Float(x[1]);
}

IValue Modulo(const Stack& x) {
  const bool negative = Divisor(x) < 0;
  if (AnyFloat(x)) {
    const double rest = std::fmod(Float(x[0]), Float(x[1]));
    return rest != 0 && (rest < 0) != negative ? rest + Float(x[1]) : rest;
  }
  const int64_t rest = Narrow(absl::int128(Int(x[0])) % Int(x[1]));
  return rest != 0 && (rest < 0) != negative ? rest + Int(x[1]) : rest;
}

IValue FloorDivide(const Stack& x) {
  const IValue rest = Modulo(x);
  if (AnyFloat(x)) return std::round((Float(x[0]) - Float(rest)) / Float(x[1]));
  return Narrow((absl::int128(Int(x[0])) - Int(rest)) / Int(x[1]));
}

IValue Power(const Stack& x) {
  if (AnyFloat(x) || Int(x[1]) < 0) return std::pow(Float(x[0]), Float(x[1]));
  int64_t result = 1;
  int64_t base = Int(x[0]);
  for (int64_t exponent = Int(x[1]); exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = Narrow(absl::int128(result) * base);
    if (exponent > 1) base = Narrow(absl::int128(base) * base);
  }
  return result;
}

int ShiftCount(const Stack& x) {
  TORCH_CHECK(Int(x[1]) >= 0, "negative shift count");
  return static_cast<int>(std::min<int64_t>(Int(x[1]), 64));
}

template <double (*round)(double)>
IValue ToInteger(const Stack& x) {
  return x[0].isDouble() ? c10::Scalar(round(Float(x[0]))).toLong() : Int(x[0]);
}

IValue Element(const Stack& x) {
  const Stack elements =
      x[0].isTuple() ? x[0].toTupleRef().elements().vec() : x[0].toList().vec();
  const int64_t index =
      Int(x[1]) < 0 ? Int(x[1]) + std::ssize(elements) : Int(x[1]);
  TORCH_CHECK(index >= 0 && index < std::ssize(elements), "index out of range");
  return elements[index];
}

IValue Sum(const Stack& x) {
  IValue total = 0;
  for (const IValue& term : x[0].toListRef())
    total = Arithmetic<std::plus<>>({total, term});
  return total;
}

IValue SquareRoot(const Stack& x) { return std::sqrt(Float(x[0])); }

struct Function {
  absl::string_view target;
  size_t arity;
  IValue (*evaluate)(const Stack&);
};

constexpr Function kFunctions[] = {
    {"math.ceil", 1, ToInteger<std::ceil>},
    {"math.floor", 1, ToInteger<std::floor>},
    {"math.sqrt", 1, SquareRoot},
    {"math.trunc", 1, ToInteger<std::trunc>},
    {"operator.add", 2, Arithmetic<std::plus<>>},
    {"operator.and_", 2, Bitwise<std::bit_and<>>},
    {"operator.eq", 2, Compare<std::equal_to<>>},
    {"operator.floordiv", 2, FloorDivide},
    {"operator.ge", 2, Compare<std::greater_equal<>>},
    {"operator.getitem", 2, Element},
    {"operator.gt", 2, Compare<std::greater<>>},
    {"operator.le", 2, Compare<std::less_equal<>>},
    {"operator.lshift", 2,
     [](const Stack& x) -> IValue {
       return Narrow(Int(x[0]) * (absl::int128(1) << ShiftCount(x)));
     }},
    {"operator.lt", 2, Compare<std::less<>>},
    {"operator.mod", 2, Modulo},
    {"operator.mul", 2, Arithmetic<std::multiplies<>>},
    {"operator.ne", 2, Compare<std::not_equal_to<>>},
    {"operator.neg", 1,
     [](const Stack& x) { return Arithmetic<std::multiplies<>>({x[0], -1}); }},
    {"operator.or_", 2, Bitwise<std::bit_or<>>},
    {"operator.pos", 1, [](const Stack& x) { return x[0]; }},
    {"operator.pow", 2, Power},
    {"operator.rshift", 2,
     [](const Stack& x) -> IValue {
       return Narrow(absl::int128(Int(x[0])) >> ShiftCount(x));
     }},
    {"operator.sub", 2, Arithmetic<std::minus<>>},
    {"operator.truediv", 2,
     [](const Stack& x) -> IValue { return Float(x[0]) / Divisor(x); }},
    {"operator.xor", 2, Bitwise<std::bit_xor<>>},
    {"torch._sym_sqrt", 1, SquareRoot},
    {"torch.sym_float", 1,
     [](const Stack& x) -> IValue { return Float(x[0]); }},
    {"torch.sym_int", 1, ToInteger<std::trunc>},
    {"torch.sym_ite", 3,
     [](const Stack& x) { return Float(x[0]) != 0 ? x[1] : x[2]; }},
    {"torch.sym_max", 2, Extreme<std::greater<>>},
    {"torch.sym_min", 2, Extreme<std::less<>>},
    {"torch.sym_not", 1,
     [](const Stack& x) -> IValue { return Float(x[0]) == 0; }},
    {"torch.sym_sqrt", 1, SquareRoot},
    {"torch.sym_sum", 1, Sum},
};

}  // namespace

Kernel ScalarKernel(const Node& node) {
  const Function* function =
      std::ranges::find(kFunctions, node.target(), &Function::target);
  if (function == std::end(kFunctions)) return {};
  return [function](Stack& stack, BlockRunner) {
    if (stack.size() != function->arity) {
      return absl::InvalidArgumentError(
          absl::StrCat("it takes ", function->arity, " positional arguments"));
    }
    stack = {function->evaluate(stack)};
    return absl::OkStatus();
  };
}

}  // namespace graft
