// How an archive spells literals and operators. These functions may throw.

#ifndef GRAFT_MODEL_PT2_LITERALS_H_
#define GRAFT_MODEL_PT2_LITERALS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/argument.h"
#include "graft/model/io/json.h"
#include "graft/model/tensors/element_types.h"

namespace graft::pt2 {

// The format's unions are objects of one member: {"as_int": 1}.
struct Union {
  explicit Union(const Json& json);

  const std::string& tag;
  const Json& value;

 private:
  explicit Union(const Json::object_t::value_type& member)
      : tag(member.first), value(member.second) {}
};

// Any argument that names no value. Every device becomes the CPU.
absl::StatusOr<Argument> ReadLiteral(const Union& argument);
absl::StatusOr<Json> WriteLiteral(const Argument& literal);

absl::StatusOr<const ElementType*> ReadElementType(const Json& number);
absl::StatusOr<int64_t> WriteDType(DType dtype);

// The value that a symbolic number had in the export, from its SymExpr.
std::optional<int64_t> HintOf(const Json& spelling);

// The format's TensorMeta, from the SymInts of a tensor on the CPU.
Json TensorMeta(int64_t dtype, Json sizes, Json strides, int64_t offset,
                bool requires_grad);
inline constexpr int64_t kStridedLayout = 7;

// Between "torch.ops.aten.relu.default" and "aten.relu.default", and between
// "_operator.mul" and "operator.mul".
std::string ReadTarget(absl::string_view target);
std::string WriteTarget(absl::string_view target);
// True for Python's own functions, whose arguments are positional.
bool IsPythonFunction(absl::string_view target);

// The error for an archive that contradicts itself.
absl::Status Damaged(absl::string_view cause);

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_LITERALS_H_
