// Operators of your own, which a model may call before any kernel exists.
//
//   ABSL_RETURN_IF_ERROR(DeclareOperator(
//       {.schema = "acme::scaled_relu(Tensor x, float by) -> Tensor",
//        .results_like = "graph(%x, %by) { return %x }"}));
//
// A kernel is registered as for any custom operator, with TORCH_LIBRARY.

#ifndef GRAFT_MODEL_DECLARED_OPERATORS_H_
#define GRAFT_MODEL_DECLARED_OPERATORS_H_

#include "absl/status/status.h"
#include "graft/model/kernel_check.h"         // IWYU pragma: export
#include "graft/rewriter/declared_schemas.h"  // IWYU pragma: export

namespace graft {

class Model;

// Adds the operator to DispatcherSchemas(), for the rest of the process. A
// saved .pt2 carries the schema, so that loading it declares the operator.
absl::Status DeclareOperator(const OperatorDeclaration& declaration);

// CheckKernel() for every call of `model`; the error names the first layer at
// fault.
absl::Status CheckKernels(const Model& model);

}  // namespace graft

#endif  // GRAFT_MODEL_DECLARED_OPERATORS_H_
