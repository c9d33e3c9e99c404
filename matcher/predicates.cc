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

Predicate IsWeight() {
  return {"a weight", [](const Argument& argument, const Effects& effects) {
            const Value* value = argument.value();
            return value != nullptr && value->type().is_tensor() &&
                   value->node()->attribute().payload != nullptr &&
                   !effects.IsWritten(*value);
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
            if (value == nullptr) return false;
            const Node* user = nullptr;
            for (const Use& use : value->uses()) {
              if (IsTypeAssertion(*use.user)) continue;
              if (user != nullptr && user != use.user) return false;
              user = use.user;
            }
            return user != nullptr;
          }};
}

bool IsTypeAssertion(const Node& node) {
  return node.results().empty() && node.op() == "aten._assert_tensor_metadata";
}

}  // namespace graft
