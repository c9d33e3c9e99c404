// How to recognise the observers that calibration adds to a graph.

#ifndef GRAFT_QUANT_PATTERNS_MARKERS_H_
#define GRAFT_QUANT_PATTERNS_MARKERS_H_

#include "absl/strings/string_view.h"
#include "graft/ir/node.h"

namespace graft {

// The base classes of PyTorch's observer and fake-quantize modules.
inline constexpr absl::string_view kObserverClass =
    "torch.ao.quantization.ObserverBase";
inline constexpr absl::string_view kFakeQuantizeClass =
    "torch.ao.quantization.FakeQuantizeBase";

// In an ATen graph an observer is `aten.alias(%tensor)`, so a prepared model
// runs anywhere. This key of its metadata holds the name of what it observes.
inline constexpr absl::string_view kObserverKey = "observer";

// True for such a node, and for a call of either kind of module. Its first
// argument can take the place of its result.
bool IsObserver(const Node& node);

}  // namespace graft

#endif  // GRAFT_QUANT_PATTERNS_MARKERS_H_
