#ifndef GRAFT_MODEL_TORCHSCRIPT_CANONICAL_FORMS_H_
#define GRAFT_MODEL_TORCHSCRIPT_CANONICAL_FORMS_H_

#include <optional>

#include "graft/ir/graph.h"

namespace graft {

// Respells `call` as torch.export would, where TorchScript has another name for
// the same thing: a traced `_convolution` becomes `conv2d` or its like, with
// its rank stated, and `mul.Scalar` by a literal becomes `mul.Tensor`.
void RespellAsExported(NodeSpec& call);

// `conv2d` and its like also take an input without a batch axis, which the
// traced forms refuse. If only that refusal makes the stated rank of `node`
// true, this is the call in a form that refuses too.
std::optional<NodeSpec> AsBatchedConvolution(const Node& node);

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_CANONICAL_FORMS_H_
