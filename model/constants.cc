#include "graft/model/constants.h"

#include <ATen/core/jit_type.h>
#include <ATen/ops/equal.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"

namespace graft {
namespace {

constexpr std::pair<DType, c10::ScalarType> kDTypes[] = {
    {DType::kBool, c10::kBool},
    {DType::kUInt8, c10::kByte},
    {DType::kUInt16, c10::kUInt16},
    {DType::kUInt32, c10::kUInt32},
    {DType::kUInt64, c10::kUInt64},
    {DType::kInt8, c10::kChar},
    {DType::kInt16, c10::kShort},
    {DType::kInt32, c10::kInt},
    {DType::kInt64, c10::kLong},
    {DType::kFloat16, c10::kHalf},
    {DType::kBFloat16, c10::kBFloat16},
    {DType::kFloat32, c10::kFloat},
    {DType::kFloat64, c10::kDouble},
    {DType::kFloat8E4M3FN, c10::kFloat8_e4m3fn},
    {DType::kFloat8E4M3FNUZ, c10::kFloat8_e4m3fnuz},
    {DType::kFloat8E5M2, c10::kFloat8_e5m2},
    {DType::kFloat8E5M2FNUZ, c10::kFloat8_e5m2fnuz},
    {DType::kFloat8E8M0FNU, c10::kFloat8_e8m0fnu},
    {DType::kComplex32, c10::kComplexHalf},
    {DType::kComplex64, c10::kComplexFloat},
    {DType::kComplex128, c10::kComplexDouble},
    {DType::kQUInt8, c10::kQUInt8},
    {DType::kQInt8, c10::kQInt8},
    {DType::kQInt32, c10::kQInt32},
};

// In c10's order.
constexpr absl::string_view kLayouts[] = {
    "strided",    "sparse_coo", "sparse_csr", "_mkldnn",
    "sparse_csc", "sparse_bsr", "sparse_bsc", "jagged"};
constexpr absl::string_view kMemoryFormats[] = {
    "contiguous_format", "preserve_format", "channels_last",
    "channels_last_3d"};

bool SameBits(const at::Tensor& a, const at::Tensor& b) {
  if (a.is_same(b)) return true;
  if (!a.defined() || !b.defined() || a.dtype() != b.dtype() ||
      a.sizes() != b.sizes() || a.layout() != c10::kStrided ||
      b.layout() != c10::kStrided || !a.is_cpu() || !b.is_cpu()) {
    return false;
  }
  if (a.is_quantized()) return at::equal(a, b);
  const at::Tensor left = a.resolve_conj().resolve_neg().contiguous();
  const at::Tensor right = b.resolve_conj().resolve_neg().contiguous();
  return left.numel() == 0 ||
         std::memcmp(left.const_data_ptr(), right.const_data_ptr(),
                     left.nbytes()) == 0;
}

class ValuePayload : public Payload {
 public:
  explicit ValuePayload(c10::IValue value) : value_(std::move(value)) {}

  const c10::IValue& value() const { return value_; }

  const void* storage() const override {
    if (value_.isTensor()) {
      const at::Tensor& tensor = value_.toTensor();
      if (!tensor.has_storage()) return tensor.unsafeGetTensorImpl();
      return tensor.storage().unsafeGetStorageImpl();
    }
    return value_.isPtrType() && !value_.isString() ? value_.internalToPointer()
                                                    : nullptr;
  }

  Type type() const override { return TypeOf(value_); }

  bool SameValue(const Payload& other) const override {
    const auto* peer = dynamic_cast<const ValuePayload*>(&other);
    if (peer == nullptr) return false;
    if (value_.isTensor() && peer->value_.isTensor()) {
      return SameBits(value_.toTensor(), peer->value_.toTensor());
    }
    const std::optional<Argument> literal = ToLiteral(value_);
    return literal ? literal == ToLiteral(peer->value_)
                   : value_.isSameIdentity(peer->value_);
  }

 private:
  c10::IValue value_;
};

absl::StatusOr<c10::IValue> SymbolValue(const Symbol& symbol) {
  if (symbol.kind == Symbol::Kind::kDevice) {
    return CatchExceptions([&]() -> absl::StatusOr<c10::IValue> {
      return c10::IValue(c10::Device(symbol.name));
    });
  }
  const auto names = symbol.kind == Symbol::Kind::kLayout
                         ? absl::MakeConstSpan(kLayouts)
                         : absl::MakeConstSpan(kMemoryFormats);
  const auto* found = std::ranges::find(names, symbol.name);
  if (found != names.end()) return c10::IValue(int64_t{found - names.begin()});
  return absl::InvalidArgumentError(
      absl::StrCat(Argument(symbol).ToString(), " is unknown"));
}

}  // namespace

std::shared_ptr<const Payload> MakePayload(c10::IValue value) {
  return std::make_shared<ValuePayload>(std::move(value));
}

const c10::IValue* AttributeValue(const Value& value) {
  const auto* payload = dynamic_cast<const ValuePayload*>(
      value.node()->attribute().payload.get());
  return payload == nullptr ? nullptr : &payload->value();
}

std::optional<at::Tensor> ConstantTensor(const Argument& argument,
                                         const Effects& effects) {
  if (argument.value() == nullptr || !effects.IsConstant(*argument.value())) {
    return std::nullopt;
  }
  const c10::IValue* value = AttributeValue(*argument.value());
  if (value == nullptr || !value->isTensor() || !value->toTensor().defined()) {
    return std::nullopt;
  }
  return value->toTensor();
}

c10::ScalarType ToScalarType(DType dtype) {
  return std::ranges::find(kDTypes, dtype,
                           &std::pair<DType, c10::ScalarType>::first)
      ->second;
}

std::optional<DType> ToDType(c10::ScalarType type) {
  for (const auto& [ours, theirs] : kDTypes) {
    if (theirs == type) return ours;
  }
  return std::nullopt;
}

Type TypeOf(const c10::IValue& value) {
  using enum Type::Kind;
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined() || tensor.is_nested()) return Type::Tensor();
    const std::optional<DType> dtype = ToDType(tensor.scalar_type());
    return dtype ? Type::Tensor(*dtype, tensor.sizes().vec()) : Type::Tensor();
  }
  if (value.isInt() || value.isUnsigned()) return Type::Of(kInt);
  if (value.isDouble()) return Type::Of(kFloat);
  if (value.isBool()) return Type::Of(kBool);
  if (value.isString()) return Type::Of(kString);
  if (value.isNone()) return Type::Of(kNone);
  return Type::Of(value.isList() ? kList : kOther);
}

absl::StatusOr<c10::IValue> ToIValue(const Argument& literal) {
  if (literal.is_none()) return c10::IValue();
  if (const auto* flag = literal.get_if<bool>()) return c10::IValue(*flag);
  if (const auto* number = literal.get_if<int64_t>())
    return c10::IValue(*number);
  if (const auto* number = literal.get_if<double>())
    return c10::IValue(*number);
  if (const auto* number = literal.get_if<Complex>()) {
    return c10::IValue(c10::complex<double>(number->real, number->imaginary));
  }
  if (const auto* text = literal.get_if<std::string>())
    return c10::IValue(*text);
  if (const auto* dtype = literal.get_if<DType>())
    return c10::IValue(ToScalarType(*dtype));
  if (const auto* symbol = literal.get_if<Symbol>())
    return SymbolValue(*symbol);
  if (literal.list() == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat(literal.ToString(), " is not a literal"));
  }
  c10::impl::GenericList list(c10::AnyType::get());
  for (const Argument& element : *literal.list()) {
    ABSL_ASSIGN_OR_RETURN(c10::IValue value, ToIValue(element));
    list.push_back(std::move(value));
  }
  return c10::IValue(list);
}

std::optional<Argument> ToLiteral(const c10::IValue& value) {
  if (value.isNone()) return Argument::None();
  if (value.isBool()) return Argument(value.toBool());
  if (value.isInt()) return Argument(value.toInt());
  if (value.isDouble()) return Argument(value.toDouble());
  if (value.isComplexDouble()) {
    const c10::complex<double> number = value.toComplexDouble();
    return Argument(Complex{number.real(), number.imag()});
  }
  if (value.isString()) return Argument(value.toStringRef());
  if (value.isDevice()) {
    return Argument(Symbol{Symbol::Kind::kDevice, value.toDevice().str()});
  }
  if (!value.isList()) return std::nullopt;
  Argument::List list;
  for (const c10::IValue& element : value.toListRef()) {
    std::optional<Argument> literal = ToLiteral(element);
    if (!literal) return std::nullopt;
    list.push_back(*std::move(literal));
  }
  return Argument(std::move(list));
}

}  // namespace graft
