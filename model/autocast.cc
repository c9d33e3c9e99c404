#include "graft/model/autocast.h"

#include <algorithm>
#include <vector>

#include "graft/ir/graph.h"

namespace graft {

bool IsUnderAutocast(const Node& node) {
  std::vector<Argument> disabled_devices;
  for (const Node* region = node.parent()->owner(); region != nullptr;
       region = region->parent()->owner()) {
    if (region->op() != "higher_order.wrap_with_autocast") continue;
    // The arguments are the device, the dtype, and whether it is enabled.
    if (region->args().size() < 3) return true;
    const Argument& device = region->arg(0);
    if (region->arg(2).AsBool() == false) {
      disabled_devices.push_back(device);
    } else if (std::ranges::count(disabled_devices, device) == 0) {
      return true;
    }
  }
  return false;
}

}  // namespace graft
