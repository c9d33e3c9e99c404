// Which tensor of the original model a value is. A node's layers say what work
// it does, in an order that puts the principal one first, so they alone cannot
// tell which of them ends there, nor which result is whose after a merge.

#ifndef GRAFT_IR_RESULT_LAYERS_H_
#define GRAFT_IR_RESULT_LAYERS_H_

#include <string>

#include "absl/types/span.h"
#include "graft/ir/argument.h"
#include "graft/ir/node.h"

namespace graft {

// The layer whose result `value` is, with ":1" for its second result and so on.
// Unless a rewrite has stated it, it is the last of the node's layers. Empty if
// the node has none.
std::string ResultLayer(const Value& value);
bool HasStatedResultLayer(const Value& value);

// States, where the layers do not imply it, that each of `replacements` is the
// tensor that the value at its position in `replaced` was. Values of nodes
// whose id is below `first_new_id` keep their own meaning.
void HandOnResultLayers(absl::Span<Value* const> replaced,
                        absl::Span<const Argument> replacements,
                        size_t first_new_id);

}  // namespace graft

#endif  // GRAFT_IR_RESULT_LAYERS_H_
