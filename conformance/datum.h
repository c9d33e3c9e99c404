#ifndef GRAFT_CONFORMANCE_DATUM_H_
#define GRAFT_CONFORMANCE_DATUM_H_

#include <ATen/core/ivalue.h>

#include "absl/status/statusor.h"
#include "graft/conformance/golden.pb.h"

namespace graft::conformance {

// `datum` as LibTorch holds it, in memory of its own. A list or a dictionary
// has the type that its elements share, as TorchScript asks of an input.
absl::StatusOr<c10::IValue> FromDatum(const Datum& datum);

}  // namespace graft::conformance

#endif  // GRAFT_CONFORMANCE_DATUM_H_
