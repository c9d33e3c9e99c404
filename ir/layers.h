// Layer names: the one name by which reports, selectors and errors know a part
// of the original model.

#ifndef GRAFT_IR_LAYERS_H_
#define GRAFT_IR_LAYERS_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"

namespace graft {

// Names each call that has no layers yet, given the path of the innermost
// module that made it ("" for the root). The principal call of a module without
// submodules gets the path ("layer1.0.conv1"), and any other the path and its
// operator ("layer1.0.add"). A name that recurs gets "@1", "@2" and so on.
void NameLayers(Graph& graph,
                absl::FunctionRef<std::string(const Node&)> module_path);

// True if `layer` is `selector`, a recurrence of it, or lies inside it:
// "layer1" selects "layer1.0.conv1" but not "layer10".
bool SelectsLayer(absl::string_view selector, absl::string_view layer);

// The layers of `nodes`, in order, each once.
std::vector<std::string> MergedLayers(absl::Span<const Node* const> nodes);

}  // namespace graft

#endif  // GRAFT_IR_LAYERS_H_
