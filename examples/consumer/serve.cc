// Rewrites and freezes a model, and calls it on its sample inputs.

#include <iostream>

#include "absl/status/status_macros.h"
#include "graft/freezing/freeze.h"
#include "graft/model/model_file.h"
#include "graft/runtime/tuned/engine.h"
#include "square_rule.h"

absl::Status Serve(const char* path) {
  ABSL_ASSIGN_OR_RETURN(graft::Model model, graft::LoadModel(path));
  if (!model.sample_inputs())
    return absl::NotFoundError("the model has no sample inputs");
  ABSL_RETURN_IF_ERROR(ExpandSquares(model.graph()).status());
  ABSL_RETURN_IF_ERROR(graft::OptimizeForInference(model).status());
  ABSL_ASSIGN_OR_RETURN(const graft::Engine engine,
                        graft::Engine::Create(model));
  ABSL_ASSIGN_OR_RETURN(const graft::Values outputs,
                        engine.Run(*model.sample_inputs()));
  for (const c10::IValue& output : outputs)
    std::cout << output.toTensor().sizes() << '\n';
  return absl::OkStatus();
}

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? Serve(argv[1])
                : absl::InvalidArgumentError("usage: serve MODEL");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
