#ifndef GRAFT_OPS_RESHAPING_H_
#define GRAFT_OPS_RESHAPING_H_

#include <cstdint>
#include <optional>

#include "graft/ir/node.h"

namespace graft {

// The rank of the result of a call that adds, drops or regroups axes: a view,
// an unsqueeze, a sum along some. `rank` is that of its input, if that is
// known. Nothing for another call, or where its arguments do not tell.
std::optional<int64_t> ChangedRank(const Node& node,
                                   std::optional<int64_t> rank);

// True for `x.dim()`.
bool AsksForRank(const Node& node);

// `if x.dim() != rank: raise`, as a scripted module checks its input.
struct RankCheck {
  const Value* tensor;
  int64_t rank;
};

std::optional<RankCheck> AsRankCheck(const Node& node);

}  // namespace graft

#endif  // GRAFT_OPS_RESHAPING_H_
