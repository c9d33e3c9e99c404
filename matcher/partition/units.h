#ifndef GRAFT_MATCHER_PARTITION_UNITS_H_
#define GRAFT_MATCHER_PARTITION_UNITS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "graft/matcher/partition/dependencies.h"

namespace graft::partition {

// The calls, in sets that cannot be scheduled apart: a group, with whatever
// both depends on it and is needed by it. A unit comes after all that it
// depends on.
class Units {
 public:
  // `rings` links each call to the next of its group, in a circle; a call in no
  // group is linked to itself.
  Units(const Dependencies& dependencies, absl::Span<const uint32_t> rings);

  size_t size() const { return starts_.size() - 1; }
  absl::Span<const uint32_t> operator[](size_t unit) const {
    return {calls_.data() + starts_[unit], starts_[unit + 1] - starts_[unit]};
  }

 private:
  std::vector<uint32_t> calls_;
  std::vector<uint32_t> starts_ = {0};
};

}  // namespace graft::partition

#endif  // GRAFT_MATCHER_PARTITION_UNITS_H_
