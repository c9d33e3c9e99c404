// What pairing needs to know of an operator, in its float and int8 spellings.

#ifndef GRAFT_NUMERIC_SUITE_PAIRING_OPERATORS_H_
#define GRAFT_NUMERIC_SUITE_PAIRING_OPERATORS_H_

#include "graft/ir/node.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::pairing {

// True if the two calls begin with the same work.
bool AreRelated(const Node& a, const Node& b, const PatternTable& patterns);

// True if the result of `node` is its first operand in another representation:
// rounded, widened, cast or copied.
bool IsConversion(const Node& node);

// True if `node` multiplies by a constant that varies along one axis at most.
bool ScalesChannels(const Node& node);

// True if `node` only makes a view.
bool IsView(const Node& node);

// False for a value that is known to hold no tensor.
bool MayHoldTensors(const Value& value);
// False for one that is known to be no tensor of real numbers.
bool MayBeRealTensor(const Value& value);

}  // namespace graft::pairing

#endif  // GRAFT_NUMERIC_SUITE_PAIRING_OPERATORS_H_
