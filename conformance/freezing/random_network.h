#ifndef GRAFT_CONFORMANCE_FREEZING_RANDOM_NETWORK_H_
#define GRAFT_CONFORMANCE_FREEZING_RANDOM_NETWORK_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "graft/model/model.h"

namespace graft::conformance {

// A small network with sample inputs, the same for the same seed. It has
// grouped, dilated and transposed convolutions in one to three dimensions,
// BatchNorms with random statistics, arithmetic with constants of any shape,
// pooling, linears, in-place writes, views, shared weights and odd sizes.
absl::StatusOr<Model> RandomNetwork(uint32_t seed);

}  // namespace graft::conformance

#endif  // GRAFT_CONFORMANCE_FREEZING_RANDOM_NETWORK_H_
