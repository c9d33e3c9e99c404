#ifndef GRAFT_IR_ARGUMENT_H_
#define GRAFT_IR_ARGUMENT_H_

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/type.h"

namespace graft {

class Value;

// A literal that names a PyTorch constant other than a dtype.
struct Symbol {
  enum class Kind : uint8_t { kDevice, kLayout, kMemoryFormat };
  bool operator==(const Symbol&) const = default;

  Kind kind = Kind::kDevice;
  std::string name = {};  // As Python spells it: "cuda:0", "channels_last".
};

// The word for a kind in graph text: "device", "layout", "memory_format".
absl::string_view SymbolKindName(Symbol::Kind kind);

struct Complex {
  double real = 0;
  double imaginary = 0;
};

// What a node is given: a value of the graph, a literal, or a list of either,
// nested. Converts implicitly, so that a call reads `{x, 2, Argument::None()}`.
class Argument {
 public:
  using List = std::vector<Argument>;

  static Argument None() { return {}; }
  static Argument Ints(absl::Span<const int64_t> ints);
  static Argument Values(absl::Span<Value* const> values);

  Argument() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Argument(Value* value) {  // Null is None, for an optional tensor.
    if (value != nullptr) data_ = value;
  }
  template <std::same_as<bool> T>  // A template, so that no pointer is a bool.
  Argument(T flag) : data_(flag) {}
  Argument(int number) : data_(int64_t{number}) {}
  Argument(int64_t number) : data_(number) {}
  Argument(double number) : data_(number) {}
  Argument(Complex number) : data_(number) {}
  Argument(const char* text) : data_(std::string(text)) {}
  Argument(std::string text) : data_(std::move(text)) {}
  Argument(DType dtype) : data_(dtype) {}
  Argument(Symbol symbol) : data_(std::move(symbol)) {}
  Argument(List list) : data_(std::move(list)) {}
  // NOLINTEND(google-explicit-constructor)

  // Out of line: inlined, the variant's are slow to compile and mislead GCC's
  // warnings.
  Argument(const Argument& other);
  Argument(Argument&& other) noexcept;
  Argument& operator=(const Argument& other);
  Argument& operator=(Argument&& other) noexcept;
  ~Argument();

  // The content, or null if it is not a T. T is one of bool, int64_t, double,
  // Complex, std::string, DType, Symbol and List.
  template <typename T>
  const T* get_if() const {
    return std::get_if<T>(&data_);
  }
  bool is_none() const { return data_.index() == 0; }
  // Null unless the argument itself is a value.
  Value* value() const {
    Value* const* value = get_if<Value*>();
    return value == nullptr ? nullptr : *value;
  }
  const List* list() const { return get_if<List>(); }
  // True if there is no value in it, at any depth.
  bool is_literal() const;

  std::optional<bool> AsBool() const;
  std::optional<int64_t> AsInt() const;
  // A bool, an integer or a float.
  std::optional<double> AsNumber() const;
  // A list of literal integers.
  std::optional<std::vector<int64_t>> AsInts() const;
  // The same for an `int[N]` parameter, where one integer stands for `length`.
  std::optional<std::vector<int64_t>> AsInts(int64_t length) const;

  // Visits the values in it, depth first, left to right.
  void ForEachValue(absl::FunctionRef<void(Value*)> visit) const;
  // A copy with `replace(value)` in place of each value.
  Argument MapValues(absl::FunctionRef<Argument(Value*)> replace) const;

  // The text form: `%x`, `[1, 2]`, `"same"`, `None`, `f32`.
  std::string ToString() const;

  // Identity, not arithmetic: 1, 1.0 and True differ, as do 0.0 and -0.0, and
  // NaN equals NaN.
  bool operator==(const Argument& other) const;

 private:
  friend class Graph;

  std::variant<std::monostate, Value*, bool, int64_t, double, Complex,
               std::string, DType, Symbol, List>
      data_;
};

struct NamedArgument {
  bool operator==(const NamedArgument&) const = default;

  std::string name;
  Argument argument;
};

}  // namespace graft

#endif  // GRAFT_IR_ARGUMENT_H_
