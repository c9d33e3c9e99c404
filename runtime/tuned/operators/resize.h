#ifndef GRAFT_RUNTIME_TUNED_OPERATORS_RESIZE_H_
#define GRAFT_RUNTIME_TUNED_OPERATORS_RESIZE_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "graft/runtime/tuned/tracing/call.h"

namespace graft::tuned {

// The factor by which an upsample call says that it grows `axis`, if it does,
// `from` one size `to` another.
absl::StatusOr<std::optional<double>> ScaleAlong(const Call& call, int64_t axis,
                                                 int64_t from, int64_t to);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_OPERATORS_RESIZE_H_
