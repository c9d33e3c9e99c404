#include "graft/model/python_number.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"

namespace graft {
namespace {

using Number = PythonNumber;
using Numbers = absl::Span<const Number>;
using absl::int128;

constexpr int kMostBits = 120;

void Require(bool holds, const char* otherwise) {
  if (!holds) throw std::domain_error(otherwise);
}

// `estimate` is of an integer that is yet to be computed.
void RequireRoom(double estimate) {
  Require(std::abs(estimate) < std::ldexp(1.0, kMostBits),
          "the result does not fit in 64 bits");
}

bool IsBool(const Number& x) { return std::holds_alternative<bool>(x); }
bool IsFloat(const Number& x) { return std::holds_alternative<double>(x); }
bool AnyFloat(Numbers x) { return std::ranges::any_of(x, IsFloat); }

template <typename T>
T As(const Number& x) {
  return std::visit([](auto value) { return static_cast<T>(value); }, x);
}

double Float(const Number& x) { return As<double>(x); }

int128 Int(const Number& x) {
  Require(!IsFloat(x), "a float is not an integer");
  return As<int128>(x);
}

template <typename Operation>
Number Arithmetic(Numbers x) {
  const double real = Operation()(Float(x[0]), Float(x[1]));
  if (AnyFloat(x)) return real;
  RequireRoom(real);
  return Operation()(Int(x[0]), Int(x[1]));
}

template <typename Comparison>
Number Compare(Numbers x) {
  if (!AnyFloat(x)) return Comparison()(Int(x[0]), Int(x[1]));
  // Python does not round an integer to compare it with a float.
  using Wide = long double;  // NOLINT(google-runtime-float)
  return Comparison()(As<Wide>(x[0]), As<Wide>(x[1]));
}

template <typename Operation>
Number Bitwise(Numbers x) {
  const int128 bits = Operation()(Int(x[0]), Int(x[1]));
  return IsBool(x[0]) && IsBool(x[1]) ? Number(bits != 0) : Number(bits);
}

// torch.sym_max and sym_min give a float if either operand is one.
template <typename Comparison>
Number Extreme(Numbers x) {
  const Number& chosen = IsTrue(Compare<Comparison>(x)) ? x[0] : x[1];
  return AnyFloat(x) ? Number(Float(chosen)) : chosen;
}

Number Negate(Numbers x) {
  return IsFloat(x[0]) ? Number(-Float(x[0])) : Number(-Int(x[0]));
}

double Divisor(Numbers x) {
  Require(IsTrue(x[1]), "division by zero");
  return Float(x[1]);
}

Number Modulo(Numbers x) {
  const bool negative = Divisor(x) < 0;
  if (AnyFloat(x)) {
    const double rest = std::fmod(Float(x[0]), Float(x[1]));
    return rest != 0 && (rest < 0) != negative ? rest + Float(x[1]) : rest;
  }
  const int128 rest = Int(x[0]) % Int(x[1]);
  return rest != 0 && (rest < 0) != negative ? rest + Int(x[1]) : rest;
}

Number FloorDivide(Numbers x) {
  const Number rest = Modulo(x);
  if (AnyFloat(x)) return std::round((Float(x[0]) - Float(rest)) / Float(x[1]));
  return (Int(x[0]) - Int(rest)) / Int(x[1]);
}

double InDomain(double result, Numbers x) {
  const auto finite = [](const Number& y) { return std::isfinite(Float(y)); };
  Require(std::isfinite(result) || !std::ranges::all_of(x, finite),
          "the result is not a finite real number");
  return result;
}

Number Power(Numbers x) {
  const double real = std::pow(Float(x[0]), Float(x[1]));
  if (AnyFloat(x) || Int(x[1]) < 0) return InDomain(real, x);
  RequireRoom(real);
  int128 result = 1;
  int128 base = Int(x[0]);
  for (int128 exponent = Int(x[1]); exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result *= base;
    if (exponent > 1) base *= base;
  }
  return result;
}

int ShiftCount(Numbers x) {
  Require(Int(x[1]) >= 0, "negative shift count");
  return static_cast<int>(std::min<int128>(Int(x[1]), kMostBits));
}

Number ShiftLeft(Numbers x) {
  return Arithmetic<std::multiplies<>>({Int(x[0]), int128(1) << ShiftCount(x)});
}

template <double (*round)(double)>
Number ToInteger(Numbers x) {
  if (!IsFloat(x[0])) return Int(x[0]);
  RequireRoom(Float(x[0]));
  return int128(round(Float(x[0])));
}

// Printing rounds the exact binary value, halves to even, as Python does.
Number RoundToDecimals(Numbers x) {
  Require(Int(x[1]) >= 0, "rounding to tens is not supported");
  constexpr int kEveryDecimal = 400;
  if (!IsFloat(x[0])) return Int(x[0]);
  const auto decimals =
      static_cast<int>(std::min<int128>(Int(x[1]), kEveryDecimal));
  double rounded = 0;
  Require(absl::SimpleAtod(absl::StrFormat("%.*f", decimals, Float(x[0])),
                           &rounded),
          "the number cannot be rounded");
  return rounded;
}

template <double (*function)(double)>
Number Math(Numbers x) {
  return InDomain(function(Float(x[0])), x);
}

constexpr PythonFunction kFunctions[] = {
    {"builtins.round", 1, ToInteger<std::nearbyint>},
    {"builtins.round", 2, RoundToDecimals},
    {"math.acos", 1, Math<std::acos>},
    {"math.asin", 1, Math<std::asin>},
    {"math.asinh", 1, Math<std::asinh>},
    {"math.atan", 1, Math<std::atan>},
    {"math.ceil", 1, ToInteger<std::ceil>},
    {"math.cos", 1, Math<std::cos>},
    {"math.cosh", 1, Math<std::cosh>},
    {"math.exp", 1, Math<std::exp>},
    {"math.floor", 1, ToInteger<std::floor>},
    {"math.log", 1, Math<std::log>},
    {"math.log2", 1, Math<std::log2>},
    {"math.sin", 1, Math<std::sin>},
    {"math.sinh", 1, Math<std::sinh>},
    {"math.sqrt", 1, Math<std::sqrt>},
    {"math.tan", 1, Math<std::tan>},
    {"math.tanh", 1, Math<std::tanh>},
    {"math.trunc", 1, ToInteger<std::trunc>},
    {"operator.abs", 1,
     [](Numbers x) { return Float(x[0]) < 0 ? Negate(x) : x[0]; }},
    {"operator.add", 2, Arithmetic<std::plus<>>},
    {"operator.and_", 2, Bitwise<std::bit_and<>>},
    {"operator.eq", 2, Compare<std::equal_to<>>},
    {"operator.floordiv", 2, FloorDivide},
    {"operator.ge", 2, Compare<std::greater_equal<>>},
    {"operator.gt", 2, Compare<std::greater<>>},
    {"operator.le", 2, Compare<std::less_equal<>>},
    {"operator.lshift", 2, ShiftLeft},
    {"operator.lt", 2, Compare<std::less<>>},
    {"operator.mod", 2, Modulo},
    {"operator.mul", 2, Arithmetic<std::multiplies<>>},
    {"operator.ne", 2, Compare<std::not_equal_to<>>},
    {"operator.neg", 1, Negate},
    {"operator.or_", 2, Bitwise<std::bit_or<>>},
    {"operator.pos", 1, [](Numbers x) { return x[0]; }},
    {"operator.pow", 2, Power},
    {"operator.rshift", 2,
     [](Numbers x) -> Number { return Int(x[0]) >> ShiftCount(x); }},
    {"operator.sub", 2, Arithmetic<std::minus<>>},
    {"operator.truediv", 2,
     [](Numbers x) -> Number { return Float(x[0]) / Divisor(x); }},
    {"operator.xor", 2, Bitwise<std::bit_xor<>>},
    {"torch._sym_sqrt", 1, Math<std::sqrt>},
    {"torch.sym_float", 1, [](Numbers x) -> Number { return Float(x[0]); }},
    {"torch.sym_int", 1, ToInteger<std::trunc>},
    {"torch.sym_ite", 3, [](Numbers x) { return IsTrue(x[0]) ? x[1] : x[2]; }},
    {"torch.sym_max", 2, Extreme<std::greater<>>},
    {"torch.sym_min", 2, Extreme<std::less<>>},
    {"torch.sym_not", 1, [](Numbers x) -> Number { return !IsTrue(x[0]); }},
    {"torch.sym_sqrt", 1, Math<std::sqrt>},
};

}  // namespace

bool IsTrue(const PythonNumber& number) { return Float(number) != 0; }

std::optional<int64_t> ToInt64(const PythonNumber& number) {
  const double real = Float(number);
  if (real != std::floor(real) || std::abs(real) > std::ldexp(1.0, 64)) {
    return std::nullopt;
  }
  const auto wide = As<int128>(number);
  const auto narrow = static_cast<int64_t>(wide);
  return narrow == wide ? std::optional(narrow) : std::nullopt;
}

const PythonFunction* FindPythonFunction(absl::string_view name, size_t arity) {
  const auto* found =
      std::ranges::find_if(kFunctions, [&](const PythonFunction& function) {
        return function.name == name && function.arity == arity;
      });
  return found == std::end(kFunctions) ? nullptr : found;
}

bool IsPythonFunctionOfNumbers(absl::string_view name) {
  return std::ranges::count(kFunctions, name, &PythonFunction::name) > 0;
}

}  // namespace graft
