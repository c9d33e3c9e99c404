// How a graph spells fake quantization: calls that round floats to a grid and
// give floats again, and through which gradients pass as if they did not.

#ifndef GRAFT_QUANTIZER_QAT_FAKE_QUANTIZATION_H_
#define GRAFT_QUANTIZER_QAT_FAKE_QUANTIZATION_H_

#include <ATen/core/Tensor.h>

#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/builder.h"
#include "graft/ops/encoding.h"

namespace graft::qat {

// Adds the calls, and their buffers in the submodule "fake_quant".
class FakeQuantizer {
 public:
  explicit FakeQuantizer(Graph& graph) : graph_(graph) {}

  // With a moving average of the tensor's extremes for its range.
  absl::StatusOr<Value*> RoundActivation(Builder& builder,
                                         absl::string_view name, Value* tensor,
                                         const IntegerGrid& grid);
  // With scales from its extremes on each call. `encoding` is symmetric and has
  // a scale for each channel, and the weight's sizes are known.
  absl::StatusOr<Value*> RoundWeight(Builder& builder, absl::string_view name,
                                     Value* weight, const Encoding& encoding);

 private:
  Graph& graph_;
  // Switches for all activations.
  Value* observer_enabled_ = nullptr;
  Value* fake_quant_enabled_ = nullptr;
};

// True for any such call, also one that ReadFakeQuantization() refuses.
bool IsFakeQuantization(const Node& node);

struct FakeQuantization {
  Value* input = nullptr;
  Encoding encoding;
  // float32 and int64 vectors, of one element or one for each channel.
  at::Tensor scales;
  at::Tensor zero_points;
};

// The grid that `node` rounds to once it observes no more. `constant` gives the
// tensor that an argument always is, if there is one. May throw.
absl::StatusOr<FakeQuantization> ReadFakeQuantization(
    const Node& node,
    absl::FunctionRef<std::optional<at::Tensor>(const Argument&)> constant);

// Makes every such call of `graph` round, and observe nothing.
absl::Status StopObserving(Graph& graph);

}  // namespace graft::qat

#endif  // GRAFT_QUANTIZER_QAT_FAKE_QUANTIZATION_H_
