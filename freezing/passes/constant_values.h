#ifndef GRAFT_FREEZING_PASSES_CONSTANT_VALUES_H_
#define GRAFT_FREEZING_PASSES_CONSTANT_VALUES_H_

#include <ATen/core/Tensor.h>

#include <optional>

#include "graft/ir/effects.h"
#include "graft/ir/graph.h"
#include "graft/model/source.h"

namespace graft {

// The tensor that `argument` always is: a constant, or what a few calls without
// effects make of constants. Nothing is folded, and nothing is remembered.
// Never write the result.
std::optional<at::Tensor> ComputedConstant(const Argument& argument,
                                           const Effects& effects,
                                           const Source* source);

}  // namespace graft

#endif  // GRAFT_FREEZING_PASSES_CONSTANT_VALUES_H_
