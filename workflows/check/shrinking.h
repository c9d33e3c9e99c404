#ifndef GRAFT_WORKFLOWS_CHECK_SHRINKING_H_
#define GRAFT_WORKFLOWS_CHECK_SHRINKING_H_

#include "absl/functional/function_ref.h"
#include "graft/workflows/check/example.h"

namespace graft::checking {

// The simplest example found, from `example` on, of which `still_fails` holds:
// few elements, few axes, contiguous float32 and round numbers. `still_fails`
// may mend the example that it is given, and is called a bounded number of
// times.
Example Shrink(Example example, absl::FunctionRef<bool(Example&)> still_fails);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_SHRINKING_H_
