#include "graft/matcher/predicates.h"

#include <cstdint>

#include "absl/strings/str_cat.h"

namespace graft {

Predicate IsConstant() {
  return {"a constant", [](const Argument& argument, const Effects& effects) {
            bool constant = true;
            argument.ForEachValue([&](const Value* value) {
              constant = constant && effects.IsConstant(*value);
            });
            return constant;
          }};
}

Predicate IsLiteral() {
  return {"a literal", [](const Argument& argument, const Effects&) {
            return argument.is_literal();
          }};
}

Predicate HasDType(DType dtype) {
  return {absl::StrCat("known to have dtype ", DTypeName(dtype)),
          [dtype](const Argument& argument, const Effects&) {
            const Value* value = argument.value();
            return value != nullptr && value->type().dtype == dtype;
          }};
}

Predicate HasRank(int64_t rank) {
  return {absl::StrCat("known to have rank ", rank),
          [rank](const Argument& argument, const Effects&) {
            const Value* value = argument.value();
            return value != nullptr && value->type().rank() == rank;
          }};
}

Predicate HasOneUser() {
  return {"a value with one reader",
          [](const Argument& argument, const Effects&) {
            const Value* value = argument.value();
            return value != nullptr && value->sole_user() != nullptr;
          }};
}

}  // namespace graft
