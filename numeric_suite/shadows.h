// The tensors of a float model and of its quantized form, side by side. For
// their statistics in constant memory, see comparison.h.

#ifndef GRAFT_NUMERIC_SUITE_SHADOWS_H_
#define GRAFT_NUMERIC_SUITE_SHADOWS_H_

#include <ATen/core/Tensor.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/layer.h"  // IWYU pragma: export

namespace graft {

struct WeightComparison {
  std::vector<WeightPair> weights;  // In the model's order.
  std::vector<UnmatchedLayer> unmatched;
};

// Pairs the weights of the two models. Fails if they are unrelated.
absl::StatusOr<WeightComparison> CompareWeights(const Model& reference,
                                                const Model& other);

// Is told of each run of a shadowed layer.
class ShadowLogger {
 public:
  virtual ~ShadowLogger() = default;

  // `reference` is the shadow's output, and `other` the layer's own, which may
  // be a quantized tensor. The model may write them later, so copy what you
  // keep. An error ends the call.
  virtual absl::Status Log(const Layer& layer, const at::Tensor& reference,
                           const at::Tensor& other) = 0;
};

// Keeps a copy of every output, so its memory grows with each call.
class RecordingLogger final : public ShadowLogger {
 public:
  struct Outputs {
    std::vector<at::Tensor> reference;
    std::vector<at::Tensor> other;
  };

  absl::Status Log(const Layer& layer, const at::Tensor& reference,
                   const at::Tensor& other) override;

  // Under PyTorch's keys: "conv.stats" for the layer "conv".
  const std::map<std::string, Outputs>& outputs() const { return outputs_; }

 private:
  std::map<std::string, Outputs> outputs_;
};

// A quantized model in which some layers have their float form beside them, fed
// the same input. Neither of the models that it was made from changes. Not
// thread-safe.
//
//   ABSL_ASSIGN_OR_RETURN(ShadowModel shadowed,
//                         ShadowModel::Create(model, int8, {"conv2d"}));
//   RecordingLogger logger;
//   ABSL_ASSIGN_OR_RETURN(Values outputs, shadowed.Run({image}, logger));
//   const at::Tensor& expected =
//   logger.outputs().at("conv.stats").reference[0];
class ShadowModel {
 public:
  // Shadows the layers whose principal operator is one of `types`, or all if it
  // is empty. A type is an operator ("conv2d", "aten.add") or a class of
  // PyTorch's ("torch.nn.Linear", "ConvReLU2d"). Fails if none is selected, or
  // if the models are unrelated.
  static absl::StatusOr<ShadowModel> Create(
      const Model& reference, const Model& other,
      absl::Span<const std::string> types = {});

  ShadowModel(ShadowModel&& other) noexcept;
  ShadowModel& operator=(ShadowModel&& other) noexcept;
  ~ShadowModel();

  // The shadowed layers, in the model's order.
  const std::vector<Layer>& layers() const;
  // The layers without a counterpart, and selected ones that have no shadow.
  const std::vector<UnmatchedLayer>& unmatched() const;

  // One call. Returns the quantized model's outputs, which shadows never
  // affect.
  absl::StatusOr<Values> Run(Values inputs, ShadowLogger& logger);

 private:
  struct State;
  explicit ShadowModel(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_SHADOWS_H_
