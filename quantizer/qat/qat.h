// Quantization-aware training: a float model gets fake quantization, PyTorch
// trains it, and the result becomes an int8 model. docs/training.md has the
// steps.

#ifndef GRAFT_QUANTIZER_QAT_QAT_H_
#define GRAFT_QUANTIZER_QAT_QAT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft {

struct QatOptions {
  int weight_bits = 8;  // Or 4.
  // Layers or modules that get no fake quantization.
  std::vector<std::string> keep_float = {};
  const PatternTable* patterns = &PatternTable::Default();
};

struct QatModel {
  struct FloatLayer {
    std::string name;
    std::string reason;
  };

  Model model;
  // Both have the layers with weights, in the model's order.
  std::vector<std::string> quantized = {};
  std::vector<FloatLayer> kept_float = {};
  // Of the switch between the modes.
  std::vector<std::string> warnings = {};
};

// A copy of `model` in train mode, in which the weights and the tensors that an
// int8 model would round are fake-quantized. It may share its parameters with
// `model`. Fails for TorchScript, for a model that is quantized or prepared
// already, and if no layer could be quantized.
absl::StatusOr<QatModel> PrepareForTraining(const Model& model,
                                            const QatOptions& options = {});

// The int8 model, in eval mode and frozen, that a trained one simulates. That
// was prepared by the function above or by torchao's prepare_qat_pt2e. Fails if
// it has no fake quantization, or some that has never run.
absl::StatusOr<QatModel> ConvertTrained(
    const Model& trained,
    const PatternTable& patterns = PatternTable::Default());

// A copy of `trained` in eval mode whose ranges no longer change: what the
// result of ConvertTrained() should agree with.
absl::StatusOr<Model> SimulationOf(const Model& trained);

}  // namespace graft

#endif  // GRAFT_QUANTIZER_QAT_QAT_H_
