#include "graft/ir/type.h"

#include <algorithm>
#include <array>
#include <cstddef>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/lexer.h"

namespace graft {
namespace {

// In the order of DType.
constexpr auto kDTypeNames = std::to_array<absl::string_view>(
    {"b8",  "u8",       "u16",        "u32",    "u64",        "i8",
     "i16", "i32",      "i64",        "f16",    "bf16",       "f32",
     "f64", "f8e4m3fn", "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz", "f8e8m0fnu",
     "c32", "c64",      "c128",       "qu8",    "qi8",        "qi32"});
static_assert(kDTypeNames.size() == static_cast<size_t>(DType::kQInt32) + 1);

// In the order of Type::Kind.
constexpr auto kKindNames = std::to_array<absl::string_view>(
    {"any", "tensor", "int", "float", "bool", "str", "none", "list", "other"});
static_assert(kKindNames.size() == static_cast<size_t>(Type::Kind::kOther) + 1);

template <typename Enum>
std::optional<Enum> FromName(absl::Span<const absl::string_view> names,
                             absl::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

void AppendDim(std::string* out, const Dim& dim) {
  if (dim.is_static()) {
    absl::StrAppend(out, dim.size);
  } else {
    absl::StrAppend(
        out, dim.expression.empty() ? "?" : WordOrQuoted(dim.expression));
  }
}

}  // namespace

absl::string_view DTypeName(DType dtype) {
  return kDTypeNames[static_cast<size_t>(dtype)];
}

std::optional<DType> DTypeFromName(absl::string_view name) {
  return FromName<DType>(kDTypeNames, name);
}

bool IsFloatingPoint(DType dtype) {
  return dtype >= DType::kFloat16 && dtype <= DType::kFloat8E8M0FNU;
}

std::optional<Type> TypeFromName(absl::string_view name) {
  if (std::optional<DType> dtype = DTypeFromName(name))
    return Type::Tensor(dtype);
  std::optional<Type::Kind> kind = FromName<Type::Kind>(kKindNames, name);
  if (!kind) return std::nullopt;
  return Type::Of(*kind);
}

Type Type::Tensor(DType dtype, absl::Span<const int64_t> sizes) {
  Type type = Tensor(dtype);
  type.shape.emplace();
  for (int64_t size : sizes) type.shape->push_back(Dim::Static(size));
  return type;
}

bool Type::may_be_mutable() const {
  return kind == Kind::kUnknown || kind == Kind::kTensor ||
         kind == Kind::kList || kind == Kind::kOther;
}

std::optional<int64_t> Type::rank() const {
  if (!shape) return std::nullopt;
  return std::ssize(*shape);
}

std::optional<std::vector<int64_t>> Type::static_sizes() const {
  if (!shape) return std::nullopt;
  std::vector<int64_t> sizes;
  for (const Dim& dim : *shape) {
    if (!dim.is_static()) return std::nullopt;
    sizes.push_back(dim.size);
  }
  return sizes;
}

std::string Type::ToString() const {
  std::string text(dtype ? DTypeName(*dtype)
                         : kKindNames[static_cast<size_t>(kind)]);
  if (shape)
    absl::StrAppend(&text, "[", absl::StrJoin(*shape, ",", AppendDim), "]");
  if (!annotation.empty()) absl::StrAppend(&text, "(", Quote(annotation), ")");
  return text;
}

}  // namespace graft
