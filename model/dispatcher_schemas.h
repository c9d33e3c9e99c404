#ifndef GRAFT_MODEL_DISPATCHER_SCHEMAS_H_
#define GRAFT_MODEL_DISPATCHER_SCHEMAS_H_

#include "graft/ir/schema.h"

namespace graft {

// Every operator that LibTorch has registered, TorchScript's and custom ones
// too, and `quantized_decomposed`, which graft implements, and
// those of declared_operators.h.
const SchemaRegistry& DispatcherSchemas();

}  // namespace graft

#endif  // GRAFT_MODEL_DISPATCHER_SCHEMAS_H_
