// How a graph spells an Encoding: in calls of `quantized_decomposed`, which
// stock PyTorch runs.

#ifndef GRAFT_OPS_QUANTIZATION_H_
#define GRAFT_OPS_QUANTIZATION_H_

#include <optional>

#include "absl/status/statusor.h"
#include "graft/ir/builder.h"
#include "graft/ir/node.h"
#include "graft/ops/encoding.h"

namespace graft {

// True for any operator of `quantized_decomposed`.
bool IsQuantizationCall(const Node& node);
// True for one that makes integers from floats.
bool IsQuantize(const Node& node);
// True for one that does the reverse, or widens a float16 weight.
bool IsDequantize(const Node& node);
// True for one that finds a scale and a zero point.
bool ChoosesRange(const Node& node);
// True for a call that rounds a tensor for whoever reads it next: a quantize,
// or a fake quantize, which may observe too.
bool IsRounding(const Node& node);
// True for one of LibTorch's own kernels on quantized tensors.
bool IsQuantizedKernel(const Node& node);

// A call that encodes or decodes its input.
struct Coding {
  Encoding encoding;
  Argument input;
  // Numbers or tensors. A zero point may be None, and floats have neither.
  Argument scale = {};
  Argument zero_point = {};
  DType decoded = DType::kFloat32;  // What a dequantize gives.
};

// Nothing for another call, or for one whose encoding is not in literals.
std::optional<Coding> AsQuantize(const Node& node);
std::optional<Coding> AsDequantize(const Node& node);

// A call whose two results are the scale and the zero point of a dynamic
// encoding.
struct RangeChoice {
  Encoding encoding;
  Argument input;
  double least_scale = 0;
};

std::optional<RangeChoice> AsRangeChoice(const Node& node);

// These write what the three functions above read.
absl::StatusOr<Node*> InsertQuantize(Builder& builder, const Coding& coding);
absl::StatusOr<Node*> InsertDequantize(Builder& builder, const Coding& coding);
absl::StatusOr<Node*> InsertRangeChoice(Builder& builder,
                                        const Encoding& encoding, Value* input);

// A tensor of `dtype` with the shape of `value`.
Type Retyped(const Value& value, DType dtype);

}  // namespace graft

#endif  // GRAFT_OPS_QUANTIZATION_H_
