// Tensors and other LibTorch values, as a graph holds them.

#ifndef GRAFT_MODEL_CONSTANTS_H_
#define GRAFT_MODEL_CONSTANTS_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "graft/ir/effects.h"
#include "graft/ir/graph.h"

namespace graft {

// A payload that shares `value`, for Builder::Constant() or an Attribute.
std::shared_ptr<const Payload> MakePayload(c10::IValue value);

// What the get_attr that defines `value` holds now; null for any other value.
const c10::IValue* AttributeValue(const Value& value);

// The tensor that `argument` always is, if it is a constant that nothing
// writes. Others may share it, so never write it.
std::optional<at::Tensor> ConstantTensor(const Argument& argument,
                                         const Effects& effects);

c10::ScalarType ToScalarType(DType dtype);
std::optional<DType> ToDType(c10::ScalarType type);
Type TypeOf(const c10::IValue& value);

// A literal as LibTorch holds it; lists become generic lists. Fails for a value
// of a graph, or an unknown symbol.
absl::StatusOr<c10::IValue> ToIValue(const Argument& literal);
// The reverse, for None, numbers, strings, devices and lists of them.
std::optional<Argument> ToLiteral(const c10::IValue& value);

}  // namespace graft

#endif  // GRAFT_MODEL_CONSTANTS_H_
