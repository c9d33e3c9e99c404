#include "graft/model/torchscript/type_table.h"

namespace graft {

Type TypeTable::Describe(const c10::TypePtr& type) {
  using Kind = Type::Kind;
  switch (type->kind()) {
    case c10::TypeKind::TensorType:
      return Type::Tensor();
    case c10::TypeKind::IntType:
      return Type::Of(Kind::kInt);
    case c10::TypeKind::FloatType:
      return Type::Of(Kind::kFloat);
    case c10::TypeKind::BoolType:
      return Type::Of(Kind::kBool);
    case c10::TypeKind::StringType:
      return Type::Of(Kind::kString);
    case c10::TypeKind::NoneType:
      return Type::Of(Kind::kNone);
    case c10::TypeKind::ListType:
      return {.kind = Kind::kList, .annotation = Annotate(type)};
    case c10::TypeKind::AnyType:
    case c10::TypeKind::NumberType:
      return {.kind = Kind::kUnknown, .annotation = Annotate(type)};
    default:
      return {.kind = Kind::kOther, .annotation = Annotate(type)};
  }
}

c10::TypePtr TypeTable::Find(const Type& type) const {
  if (c10::TypePtr annotated = Find(type.annotation)) return annotated;
  switch (type.kind) {
    case Type::Kind::kTensor:
      return c10::TensorType::get();
    case Type::Kind::kInt:
      return c10::IntType::get();
    case Type::Kind::kFloat:
      return c10::FloatType::get();
    case Type::Kind::kBool:
      return c10::BoolType::get();
    case Type::Kind::kString:
      return c10::StringType::get();
    case Type::Kind::kNone:
      return c10::NoneType::get();
    default:
      return nullptr;
  }
}

std::string TypeTable::Annotate(const c10::TypePtr& type) {
  const c10::TypePtr plain = unshapedType(type);
  std::string annotation = plain->annotation_str();
  // Classes of two compilation units may have one name.
  while (*types_.try_emplace(annotation, plain).first->second != *plain) {
    annotation += '\'';
  }
  return annotation;
}

c10::TypePtr TypeTable::Find(const std::string& annotation) const {
  const auto found = types_.find(annotation);
  return found == types_.end() ? nullptr : found->second;
}

}  // namespace graft
