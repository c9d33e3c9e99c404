#ifndef GRAFT_MODEL_TENSORS_ELEMENT_TYPES_H_
#define GRAFT_MODEL_TENSORS_ELEMENT_TYPES_H_

#include <c10/core/ScalarType.h>

#include <cstdint>
#include <type_traits>

#include "absl/strings/string_view.h"

namespace graft {

// How each file format spells a dtype; empty where it has none.
struct ElementType {
  c10::ScalarType scalar_type;
  int64_t exported;  // torch.export's numbers, which are not c10's.
  absl::string_view safetensors;
  absl::string_view numpy;
  absl::string_view python;   // An attribute of `torch`.
  absl::string_view storage;  // Likewise; newer dtypes have no storage class.
};

inline constexpr ElementType kElementTypes[] = {
    {c10::kByte, 1, "U8", "u1", "uint8", "ByteStorage"},
    {c10::kChar, 2, "I8", "i1", "int8", "CharStorage"},
    {c10::kShort, 3, "I16", "i2", "int16", "ShortStorage"},
    {c10::kInt, 4, "I32", "i4", "int32", "IntStorage"},
    {c10::kLong, 5, "I64", "i8", "int64", "LongStorage"},
    {c10::kHalf, 6, "F16", "f2", "float16", "HalfStorage"},
    {c10::kFloat, 7, "F32", "f4", "float32", "FloatStorage"},
    {c10::kDouble, 8, "F64", "f8", "float64", "DoubleStorage"},
    {c10::kComplexHalf, 9, "", "", "complex32", ""},
    {c10::kComplexFloat, 10, "C64", "c8", "complex64", "ComplexFloatStorage"},
    {c10::kComplexDouble, 11, "", "c16", "complex128", "ComplexDoubleStorage"},
    {c10::kBool, 12, "BOOL", "b1", "bool", "BoolStorage"},
    {c10::kBFloat16, 13, "BF16", "", "bfloat16", "BFloat16Storage"},
    {c10::kUInt16, 28, "U16", "u2", "uint16", ""},
    {c10::kFloat8_e4m3fn, 29, "F8_E4M3", "", "float8_e4m3fn", ""},
    {c10::kFloat8_e5m2, 30, "F8_E5M2", "", "float8_e5m2", ""},
    {c10::kFloat8_e4m3fnuz, 31, "F8_E4M3FNUZ", "", "float8_e4m3fnuz", ""},
    {c10::kFloat8_e5m2fnuz, 32, "F8_E5M2FNUZ", "", "float8_e5m2fnuz", ""},
    {c10::kFloat8_e8m0fnu, 33, "F8_E8M0", "", "float8_e8m0fnu", ""},
    {c10::kUInt32, 34, "U32", "u4", "uint32", ""},
    {c10::kUInt64, 35, "U64", "u8", "uint64", ""},
};

// The row whose `column` is `key`, or null.
template <typename Key>
const ElementType* FindElementType(Key ElementType::* column,
                                   std::type_identity_t<Key> key) {
  if constexpr (std::is_same_v<Key, absl::string_view>) {
    if (key.empty()) return nullptr;
  }
  for (const ElementType& type : kElementTypes) {
    if (type.*column == key) return &type;
  }
  return nullptr;
}

}  // namespace graft

#endif  // GRAFT_MODEL_TENSORS_ELEMENT_TYPES_H_
