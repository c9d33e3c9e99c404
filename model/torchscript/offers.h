#ifndef GRAFT_MODEL_TORCHSCRIPT_OFFERS_H_
#define GRAFT_MODEL_TORCHSCRIPT_OFFERS_H_

#include <string>
#include <vector>

#include "graft/model/torchscript/jit.h"

namespace graft {

// The dotted names of what `root` offers to its holder besides `forward`:
//
//  - its methods, but for helpers such as `_forward_impl`, which another method
//    calls and whose names start with an underscore;
//  - the methods of its submodules that no method calls, which were exported;
//  - its own attributes and submodules that no method reads.
//
// Inlining hides who calls and reads what, so ask before it.
std::vector<std::string> OffersOf(const ScriptObject& root);

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_OFFERS_H_
