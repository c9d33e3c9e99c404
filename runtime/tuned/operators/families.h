// The families of operators that have tuned kernels. The file of each
// recognizes its calls, picks their kernel and makes their steps; registry.cc
// lists them.

#ifndef GRAFT_RUNTIME_TUNED_OPERATORS_FAMILIES_H_
#define GRAFT_RUNTIME_TUNED_OPERATORS_FAMILIES_H_

#include <ATen/core/Tensor.h>

#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"
#include "graft/runtime/tuned/lowering/lowering.h"
#include "graft/runtime/tuned/tracing/call.h"

namespace graft::tuned {

// Nothing for a call of another family. Else the operation, without its outputs
// and nodes, or a Decline().
using Recognized = std::optional<absl::StatusOr<Operation>>;

// LibTorch has accepted `call`, or one like it, and `result` is not empty.
Recognized RecognizeAttention(const Call& call, const at::Tensor& result);
Recognized RecognizeConcat(const Call& call, const at::Tensor& result);
Recognized RecognizeCopy(const Call& call, const at::Tensor& result);
Recognized RecognizeGather(const Call& call, const at::Tensor& result);
Recognized RecognizeMasks(const Call& call, const at::Tensor& result);
Recognized RecognizeMatmul(const Call& call, const at::Tensor& result);
Recognized RecognizeNormalization(const Call& call, const at::Tensor& result);
Recognized RecognizePointwise(const Call& call, const at::Tensor& result);
Recognized RecognizePooling(const Call& call, const at::Tensor& result);
Recognized RecognizeQuantization(const Call& call, const at::Tensor& result);
Recognized RecognizeRecurrent(const Call& call, const at::Tensor& result);
Recognized RecognizeReduction(const Call& call, const at::Tensor& result);
Recognized RecognizeRemap(const Call& call, const at::Tensor& result);
Recognized RecognizeResize(const Call& call, const at::Tensor& result);
Recognized RecognizeSoftmax(const Call& call, const at::Tensor& result);
Recognized RecognizeUpdate(const Call& call, const at::Tensor& result);

// Nothing for a node of another family, whatever its operands. LibTorch has not
// seen `call`. A family needs no rule: it only makes new shapes cheaper.
std::optional<Forecast> ForecastAttention(const Call& call);
std::optional<Forecast> ForecastConcat(const Call& call);
std::optional<Forecast> ForecastCopy(const Call& call);
std::optional<Forecast> ForecastGather(const Call& call);
std::optional<Forecast> ForecastMatmul(const Call& call);
std::optional<Forecast> ForecastNormalization(const Call& call);
std::optional<Forecast> ForecastPointwise(const Call& call);
std::optional<Forecast> ForecastQuantization(const Call& call);
std::optional<Forecast> ForecastRecurrent(const Call& call);
std::optional<Forecast> ForecastReduction(const Call& call);
std::optional<Forecast> ForecastRemap(const Call& call);
std::optional<Forecast> ForecastSoftmax(const Call& call);
std::optional<Forecast> ForecastUpdate(const Call& call);

// True for the calls that give their result the elements of CastSource(), in
// its own dtype. That is undefined if it is no tensor.
bool IsCast(const Call& call);
at::Tensor CastSource(const Call& call);

// The stage of a cast to 16-bit floats.
inline Stage RoundingTo(at::ScalarType dtype) {
  return {dtype == at::kHalf ? Stage::Kind::kRoundToFloat16
                             : Stage::Kind::kRoundToBfloat16};
}

// `source` in the dtype of the result. Floats can become only booleans.
Operation Conversion(Operand source);

// `value` as floats. Integers and booleans are first converted.
absl::StatusOr<Operand> ConvertedToFloats(const Call& call,
                                          const c10::IValue& value);

// rms_norm over the last axis of `source`. `weight` may be None.
absl::StatusOr<Operation> RmsNorm(const Call& call, const c10::IValue& source,
                                  const c10::IValue& weight, double epsilon);

// The steps of the kinds of operation that are no Kernel.
absl::Status AddSteps(const Concat& concat, Lowering& lowering);
absl::Status AddSteps(const Copy& copy, Lowering& lowering);
absl::Status AddSteps(const Fallback& fallback, Lowering& lowering);
absl::Status AddSteps(const Layer& layer, Lowering& lowering);
absl::Status AddSteps(const Pointwise& pointwise, Lowering& lowering);
absl::Status AddSteps(const Update& update, Lowering& lowering);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_FAMILIES_H_
