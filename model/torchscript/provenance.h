// Where a node of LibTorch's graph came from. In memory, its scope has the path
// of the module that made it. Its layers and metadata travel as its source text
// (version 1), which TorchScript saves, loads and shows in error messages.

#ifndef GRAFT_MODEL_TORCHSCRIPT_PROVENANCE_H_
#define GRAFT_MODEL_TORCHSCRIPT_PROVENANCE_H_

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "graft/ir/node.h"
#include "graft/model/torchscript/jit.h"

namespace graft {

// The name of the file that such source text claims to be from.
inline constexpr char kProvenanceFile[] = "<graft layers, version 1>";

jit::ScopePtr ModuleScope(absl::string_view path);
// Empty for the root, and for a node with a scope of another kind.
std::string ModulePathOf(jit::Node& node);

struct Provenance {
  std::vector<std::string> layers;
  Node::Metadata metadata;
};

void WriteProvenance(const Node& from, jit::Node& to);
// Empty for a node that graft did not write.
Provenance ReadProvenance(const jit::Node& node);

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_PROVENANCE_H_
