// The arithmetic of masks and positions: comparisons, logic, choices, integers,
// and casts from and to those.

#include <ATen/ScalarOps.h>
#include <ATen/native/TypeProperties.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/simd/mixed.h"

namespace graft::tuned {
namespace {

using Formula = MixedKernel::Formula;
using Number = MixedKernel::Number;

std::optional<Number> NumberOf(at::ScalarType dtype) {
  switch (dtype) {
    case at::kBool:
      return Number::kBool;
    case at::kByte:
      return Number::kUint8;
    case at::kInt:
      return Number::kInt32;
    case at::kLong:
      return Number::kInt64;
    default:
      return IsFloat(dtype) ? std::optional(Number::kFloat) : std::nullopt;
  }
}

struct Mixed final : Kernel {
  explicit Mixed(Formula formula) : formula(formula) {}

  absl::Status Lower(Lowering& lowering) const override;
  bool MakesAnyType() const override { return true; }
  std::vector<int> InputsAlong(const Operation& operation,
                               const Geometry& /*result*/,
                               int64_t /*axis*/) const override {
    const AxisOrder all = RowMajor(std::ssize(operation.inputs));
    return {all.begin(), all.end()};
  }

  Formula formula;
};

absl::Status Mixed::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  const std::vector<Place> inputs = lowering.Inputs();
  const Place output =
      builder.Allocate(lowering.output(), lowering.OrderLike(inputs));
  std::vector<Geometry> geometries = {output.geometry};
  std::vector<Number> types = {*NumberOf(output.dtype)};
  for (const Place& input : inputs) {
    geometries.push_back(input.geometry);
    types.push_back(*NumberOf(input.dtype));
  }
  builder.Emit(
      lowering.Describe("mask", "mixed"), inputs, {output},
      [kernel = MixedKernel(formula, std::move(geometries), std::move(types)),
       last = inputs.size()](void* const* data) {
        kernel.Run(data, data[last]);
        return absl::OkStatus();
      });
  return absl::OkStatus();
}

// The dtype to which PyTorch converts both operands.
at::ScalarType CommonType(const c10::IValue& first, const c10::IValue& second) {
  at::native::ResultTypeState state;
  for (const c10::IValue* value : {&first, &second}) {
    state =
        value->isTensor()
            ? at::native::update_result_type_state(value->toTensor(), state)
            : at::native::update_result_type_state(value->toScalar(), state);
  }
  return at::native::result_type(state);
}

// `formula` of tensors and numbers, all of which are converted to `common`.
absl::StatusOr<Operation> Compute(const Call& call, Formula formula,
                                  const Stack& values, at::ScalarType common,
                                  at::IntArrayRef sizes) {
  if (!NumberOf(common))
    return Decline("no tuned kernel does this for its dtype");
  Operation operation{.what = std::make_shared<Mixed>(formula)};
  for (const c10::IValue& value : values) {
    const at::Tensor tensor = value.isTensor()
                                  ? value.toTensor()
                                  : at::detail::scalar_tensor_static(
                                        value.toScalar(), common, at::kCPU);
    const at::ScalarType dtype = tensor.scalar_type();
    // The kernel narrows no operand.
    if (!NumberOf(dtype) ||
        (formula != Formula::kConvert && dtype != at::kBool &&
         (c10::promoteTypes(dtype, common) != common ||
          (IsHalf(common) && dtype != common)))) {
      return Decline("no tuned kernel does this for its dtypes");
    }
    Operand operand = call.storages().OperandOf(tensor);
    operand.geometry = operand.geometry.BroadcastTo(sizes);
    operation.AddInput(std::move(operand));
  }
  return operation;
}

struct Binary {
  absl::string_view name;
  Formula formula;
  enum : uint8_t { kAny, kSwapped, kOfBooleans } kind = kAny;
};

constexpr auto kBinaries = std::to_array<Binary>({
    {"__and__", Formula::kAnd, Binary::kOfBooleans},
    {"__or__", Formula::kOr, Binary::kOfBooleans},
    {"add", Formula::kAdd},
    {"bitwise_and", Formula::kAnd, Binary::kOfBooleans},
    {"bitwise_or", Formula::kOr, Binary::kOfBooleans},
    {"eq", Formula::kEqual},
    {"ge", Formula::kLessOrEqual, Binary::kSwapped},
    {"gt", Formula::kLess, Binary::kSwapped},
    {"le", Formula::kLessOrEqual},
    {"logical_and", Formula::kAnd},
    {"logical_or", Formula::kOr},
    {"lt", Formula::kLess},
    {"maximum", Formula::kMaximum},
    {"minimum", Formula::kMinimum},
    {"mul", Formula::kMultiply},
    {"ne", Formula::kUnequal},
    {"rsub", Formula::kSubtract, Binary::kSwapped},
    {"sub", Formula::kSubtract},
});

// Whether converting `value` to `dtype` keeps it, as near as floats can.
bool Fits(const c10::IValue& value, at::ScalarType dtype) {
  if (value.isTensor() || value.isBool()) return true;
  if (!value.isInt() && !value.isDouble()) return false;
  const double size = std::abs(value.toScalar().toDouble());
  if (dtype == at::kLong) return true;
  if (dtype == at::kByte) return value.toScalar().toDouble() >= 0 && size < 256;
  if (dtype == at::kInt) return size < 0x1p31;
  return std::isinf(size) ||
         (dtype == at::kHalf       ? size <= 65504
          : dtype == at::kBFloat16 ? size <= 0x1.fep127
                                   : size <= 0x1.fffffep127);
}

absl::StatusOr<Operation> RecognizeBinary(const Call& call,
                                          const Binary& binary,
                                          const at::Tensor& result) {
  Stack values = {call.arg(size_t{0}), call.arg(1)};
  const at::ScalarType common = CommonType(values[0], values[1]);
  if (call.AsNumber(call.arg("alpha")).value_or(1) != 1 ||
      !Fits(values[1], common) ||
      (binary.kind == Binary::kOfBooleans && common != at::kBool) ||
      (binary.formula < Formula::kEqual &&
       (at::isFloatingType(common) || common != result.scalar_type()))) {
    return Decline("no tuned kernel does this for its dtypes");
  }
  if (binary.kind == Binary::kSwapped) std::swap(values[0], values[1]);
  return Compute(call, binary.formula, values, common, result.sizes());
}

}  // namespace

Operation Conversion(Operand source) {
  return {.what = std::make_shared<Mixed>(Formula::kConvert),
          .inputs = {std::move(source)}};
}

absl::StatusOr<Operand> ConvertedToFloats(const Call& call,
                                          const c10::IValue& value) {
  if (!value.isTensor() || at::isFloatingType(value.toTensor().scalar_type())) {
    return call.Floats(value);
  }
  const Dims sizes = GeometryOf(value.toTensor()).sizes;
  ABSL_ASSIGN_OR_RETURN(
      Operation conversion,
      Compute(call, Formula::kConvert, {value}, at::kFloat, sizes));
  return call.Precede(std::move(conversion), sizes);
}

Recognized RecognizeMasks(const Call& call, const at::Tensor& result) {
  const absl::string_view name = call.name();
  const at::ScalarType dtype = result.scalar_type();
  if (!NumberOf(dtype)) return std::nullopt;
  if (const auto binary = absl::c_find_if(
          kBinaries, [&](const Binary& row) { return row.name == name; });
      binary != kBinaries.end() && call.arg(size_t{0}).isTensor()) {
    return RecognizeBinary(call, *binary, result);
  }
  if (name == "logical_not" || (name == "bitwise_not" && dtype == at::kBool)) {
    const c10::IValue source = call.arg(size_t{0});
    return Compute(call, Formula::kEqual, {source, false},
                   source.toTensor().scalar_type(), result.sizes());
  }
  if (name == "where" || name == "masked_fill") {
    const Stack values =
        name == "where"
            ? Stack{call.arg("condition"), call.arg("self"), call.arg("other")}
            : Stack{call.arg("mask"), call.arg("value"), call.arg("self")};
    if (!Fits(values[1], dtype) || !Fits(values[2], dtype)) return std::nullopt;
    return Compute(call, Formula::kSelect, values, dtype, result.sizes());
  }
  const at::Tensor source = IsCast(call) ? CastSource(call) : at::Tensor();
  if (!source.defined()) return std::nullopt;
  if (IsHalf(dtype)) {
    ABSL_ASSIGN_OR_RETURN(Operand floats, ConvertedToFloats(call, source));
    floats.geometry = floats.geometry.BroadcastTo(result.sizes());
    return Operation{.inputs = {std::move(floats)},
                     .stages = {RoundingTo(dtype)}};
  }
  if (at::isFloatingType(source.scalar_type()) && dtype != at::kBool)
    return std::nullopt;
  return Compute(call, Formula::kConvert, {source}, dtype, result.sizes());
}

}  // namespace graft::tuned
