#ifndef GRAFT_IR_LIMITS_H_
#define GRAFT_IR_LIMITS_H_

#include <cstddef>

namespace graft {

// The most nodes that a stored graph may have. Whatever makes a graph grow
// stops here, so that what it saves can be loaded.
inline constexpr size_t kMaxNodes = 500'000;

}  // namespace graft

#endif  // GRAFT_IR_LIMITS_H_
