// Fits a call to its schema, so that every spelling of it becomes one.

#ifndef GRAFT_IR_SIGNATURE_H_
#define GRAFT_IR_SIGNATURE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/argument.h"
#include "graft/ir/schema.h"
#include "graft/ir/type.h"

namespace graft {

// One argument for each parameter of `schema`, then any variadic ones.
absl::StatusOr<std::vector<Argument>> BindArguments(
    const Schema& schema, std::vector<Argument> args,
    std::vector<NamedArgument> kwargs);

// Gives a literal its one spelling for a parameter of `type`: 2 is [2, 2] for
// an `int[2]`, 2.0 for a `float`, and a dtype for a `ScalarType`.
void Canonicalize(absl::string_view type, Argument& argument);

// False if `argument` is certainly not of a kind that `type` takes.
bool Fits(absl::string_view type, const Argument& argument);

// What a schema's `type` says of a result.
Type ResultType(absl::string_view type);

}  // namespace graft

#endif  // GRAFT_IR_SIGNATURE_H_
