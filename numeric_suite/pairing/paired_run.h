#ifndef GRAFT_NUMERIC_SUITE_PAIRING_PAIRED_RUN_H_
#define GRAFT_NUMERIC_SUITE_PAIRING_PAIRED_RUN_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/pairing/model_pair.h"

namespace graft::pairing {

// One run of one layer. The tensors are valid only while it is being visited.
struct LayerRun {
  size_t layer;  // Indexes ModelPair::layers.
  // What the other model computed, which may be a quantized tensor.
  at::Tensor other;
  // Undefined if the reference did not run the layer as often.
  at::Tensor reference = {};
  // Undefined if there is no shadow, or if it failed.
  at::Tensor shadow = {};
  absl::Status shadow_status = {};
  // Parallel to LayerPair::roundings; nothing for one that did not run.
  absl::Span<const std::optional<c10::IValue>> unrounded = {};
};

// Calls both models of a pair, and shadows some of their layers. It holds the
// activations of one call at most. Not thread-safe.
class PairedRun {
 public:
  using Visitor = absl::FunctionRef<absl::Status(const LayerRun&)>;
  struct Outputs {
    Values reference;
    Values other;
  };

  // `layers` indexes those of `pair`, which must outlive the result.
  static absl::StatusOr<PairedRun> Create(const ModelPair& pair,
                                          absl::Span<const size_t> layers);

  PairedRun(PairedRun&& other) noexcept;
  PairedRun& operator=(PairedRun&& other) noexcept;
  ~PairedRun();

  absl::StatusOr<Outputs> Run(Values inputs, Visitor visit);

 private:
  class Impl;
  explicit PairedRun(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace graft::pairing

#endif  // GRAFT_NUMERIC_SUITE_PAIRING_PAIRED_RUN_H_
