#include "graft/model/declared_operators.h"

#include "graft/ir/status.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/model.h"

namespace graft {

absl::Status DeclareOperator(const OperatorDeclaration& declaration) {
  return dynamic_cast<const DeclaredSchemas&>(DispatcherSchemas())
      .Declare(declaration);
}

absl::Status CheckKernels(const Model& model) {
  for (const Method& method : model.methods()) {
    for (const Node* node : method.graph.AllNodes()) {
      const absl::Status status = CheckKernel(*node);
      if (!status.ok()) return InContext("layer " + node->label(), status);
    }
  }
  return absl::OkStatus();
}

}  // namespace graft
