// Quantizes the digits model but for its first layer, and reads some images.
//
//   digits model.pt2 calibration/ test.safetensors

#include <iostream>

#include "absl/status/status_macros.h"
#include "graft/model/model_file.h"
#include "graft/runtime/tuned/engine.h"
#include "graft/workflows/quantize.h"

absl::Status ReadDigits(const char* path, const char* calibration,
                        const char* images) {
  ABSL_ASSIGN_OR_RETURN(graft::Model model, graft::LoadModel(path));
  ABSL_ASSIGN_OR_RETURN(graft::Dataset data,
                        graft::Dataset::Open(model, calibration));
  graft::QuantizeJob job = {.calibration = {{data}}};
  graft::Recipe::Rule* rule = job.recipe.value.add_layers();
  rule->set_select("conv1");
  rule->mutable_settings()->set_precision(graft::proto::Settings::FLOAT);
  ABSL_ASSIGN_OR_RETURN(graft::QuantizeReport report,
                        graft::QuantizeAndCheck(model, job));
  if (!report.ok()) return absl::InternalError("int8 ruins the model");

  ABSL_ASSIGN_OR_RETURN(graft::Engine engine,
                        graft::Engine::Create(report.quantized.model));
  ABSL_ASSIGN_OR_RETURN(graft::Values inputs, graft::ReadInputs(model, images));
  ABSL_ASSIGN_OR_RETURN(graft::Values logits, engine.Run(inputs));
  std::cout << "Digits:";
  for (const at::Tensor& row : logits[0].toTensor().slice(0, 0, 10).unbind()) {
    std::cout << ' ' << row.argmax().item().toInt();
  }
  std::cout << '\n';
  return absl::OkStatus();
}

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 4 ? ReadDigits(argv[1], argv[2], argv[3])
                : absl::InvalidArgumentError(
                      "usage: digits MODEL CALIBRATION IMAGES");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
