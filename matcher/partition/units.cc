#include "graft/matcher/partition/units.h"

#include <algorithm>
#include <cstdint>
#include <vector>

namespace graft::partition {

// Units are the strongly connected components of the dependencies and the
// rings. This is Tarjan's search, with a stack of its own, since a graph may be
// as deep as it is large.
Units::Units(const Dependencies& dependencies,
             absl::Span<const uint32_t> rings) {
  struct Visit {
    uint32_t call;
    uint32_t place;  // In `open`.
    uint32_t next_edge = 0;
  };
  constexpr uint32_t kDone = kNone - 1;
  // The lowest place in `open` that each call is known to reach.
  std::vector<uint32_t> lowest(rings.size(), kNone);
  std::vector<uint32_t> open;
  std::vector<Visit> path;
  const auto enter = [&](uint32_t call) {
    lowest[call] = open.size();
    path.push_back({.call = call, .place = lowest[call]});
    open.push_back(call);
  };

  for (uint32_t root = 0; root < rings.size(); ++root) {
    if (lowest[root] == kNone) enter(root);
    while (!path.empty()) {
      auto& [call, place, next_edge] = path.back();
      const absl::Span<const uint32_t> before = dependencies.Before(call);
      if (next_edge <= before.size()) {
        const uint32_t other =
            next_edge < before.size() ? before[next_edge] : rings[call];
        if (lowest[other] == kNone) {
          enter(other);  // This edge is taken again on the way back.
        } else {
          lowest[call] = std::min(lowest[call], lowest[other]);
          ++next_edge;
        }
        continue;
      }
      if (lowest[call] == place) {
        for (size_t i = place; i < open.size(); ++i) {
          lowest[open[i]] = kDone;
          calls_.push_back(open[i]);
        }
        open.resize(place);
        starts_.push_back(calls_.size());
      }
      path.pop_back();
    }
  }
}

}  // namespace graft::partition
