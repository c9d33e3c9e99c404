#ifndef GRAFT_MODEL_TORCHSCRIPT_SPECIALIZER_H_
#define GRAFT_MODEL_TORCHSCRIPT_SPECIALIZER_H_

#include "graft/model/torchscript/jit.h"
#include "graft/model/torchscript/script_effects.h"

namespace graft {

struct SpecializeOptions {
  // The module that the graph is a method of. If set, a call through an
  // attribute of interface type is inlined for what that holds now.
  ScriptObject self = {};
  // Whether the booleans that it and its submodules hold become constants too.
  bool inline_flags = false;
  // Attributes that may be assigned, and so are exempt from both.
  ClassSlots assignable = {};
  // Whether a call of an element of a ModuleList or ModuleDict that is chosen
  // at run time becomes branches, each with the code of one element.
  bool expand_containers = false;
};

// A copy of `method` with its calls inlined, and without what constants decide:
// arithmetic on numbers and strings, dead branches, tuples that are taken apart
// again. It computes no tensor, and forgets the shapes that tracing recorded.
// Each node knows its module; see ModulePathOf(). Takes linear time.
ScriptGraph Specialize(jit::Graph& method,
                       const SpecializeOptions& options = {});

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_SPECIALIZER_H_
