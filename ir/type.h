#ifndef GRAFT_IR_TYPE_H_
#define GRAFT_IR_TYPE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace graft {

// A tensor's element type.
enum class DType : uint8_t {
  kBool,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kFloat8E4M3FN,
  kFloat8E4M3FNUZ,
  kFloat8E5M2,
  kFloat8E5M2FNUZ,
  kFloat8E8M0FNU,
  kComplex32,
  kComplex64,
  kComplex128,
  kQUInt8,
  kQInt8,
  kQInt32,
};

// The name in graph text and messages: "f32", "bf16", "i64", "u8", "b8" (bool).
absl::string_view DTypeName(DType dtype);
std::optional<DType> DTypeFromName(absl::string_view name);
bool IsFloatingPoint(DType dtype);

// One extent of a shape: a number, an expression over symbols, or unknown.
struct Dim {
  static Dim Static(int64_t size) { return {.size = size}; }
  static Dim Symbolic(absl::string_view expression) {
    return {.expression = std::string(expression)};
  }

  bool is_static() const { return size >= 0; }
  bool operator==(const Dim&) const = default;

  int64_t size = -1;
  std::string expression = {};  // Infix, such as "2*s0"; empty unless symbolic.
};

// What is known of a value. The default knows nothing. A fact that is stated
// holds on every call, so a pass may rely on it.
struct Type {
  enum class Kind : uint8_t {
    kUnknown,
    kTensor,
    kInt,
    kFloat,
    kBool,
    kString,
    kNone,
    kList,
    kOther,  // Tuples, dictionaries, optionals, objects, futures.
  };

  static Type Of(Kind kind) { return {.kind = kind}; }
  static Type Tensor(std::optional<DType> dtype = std::nullopt) {
    return {.kind = Kind::kTensor, .dtype = dtype};
  }
  static Type Tensor(DType dtype, absl::Span<const int64_t> sizes);

  bool is_tensor() const { return kind == Kind::kTensor; }
  // False for numbers, strings and None, which nothing can write or alias.
  bool may_be_mutable() const;
  std::optional<int64_t> rank() const;
  // The sizes, if every one of them is a number.
  std::optional<std::vector<int64_t>> static_sizes() const;

  // The text form: "f32[1,3,s0,?]", "f32", "tensor", "int", "any".
  std::string ToString() const;
  bool operator==(const Type&) const = default;

  Kind kind = Kind::kUnknown;
  std::optional<DType> dtype = {};
  std::optional<std::vector<Dim>> shape = {};
  // TorchScript's own spelling, where `kind` says less: "List[int]".
  std::string annotation = {};
};

// The type that a dtype's or a kind's name stands for: "f32", "tensor", "int".
std::optional<Type> TypeFromName(absl::string_view name);

}  // namespace graft

#endif  // GRAFT_IR_TYPE_H_
