// What pairing needs to know of an operator, in its float and int8 spellings.

#ifndef GRAFT_NUMERIC_SUITE_PAIRING_OPERATORS_H_
#define GRAFT_NUMERIC_SUITE_PAIRING_OPERATORS_H_

#include <string>
#include <vector>

#include "graft/ir/node.h"

namespace graft::pairing {

// The float operators that a call does the work of, in order: {"conv", "relu"}
// for `quantized.conv2d_relu`, and {"add"} for `aten.add_`. Never empty.
std::vector<std::string> Stems(const Node& node);

// True if the two calls begin with the same work.
bool AreRelated(const Node& a, const Node& b);

// True for one of LibTorch's own quantized kernels.
bool IsQuantizedKernel(const Node& node);

// True for a call that rounds a tensor for whoever reads it next: a
// `quantized_decomposed` quantize, or a fake quantize, which may observe too.
bool IsRounding(const Node& node);

// True if the result of `node` is its first operand in another representation:
// rounded, widened, cast or copied.
bool IsConversion(const Node& node);

// True if `node` only makes a view.
bool IsView(const Node& node);

// False for a value that is known to hold no tensor.
bool MayHoldTensors(const Value& value);
// False for one that is known to be no tensor of real numbers.
bool MayBeRealTensor(const Value& value);

}  // namespace graft::pairing

#endif  // GRAFT_NUMERIC_SUITE_PAIRING_OPERATORS_H_
