#ifndef GRAFT_WORKFLOWS_CHECK_COVERAGE_H_
#define GRAFT_WORKFLOWS_CHECK_COVERAGE_H_

#include "absl/types/span.h"
#include "graft/ir/type.h"
#include "graft/workflows/check/example.h"
#include "graft/workflows/check/form.h"
#include "graft/workflows/check/report.h"

namespace graft::checking {

// Counts one trial, by what its inputs are rather than by how they were drawn.
// `types` has those of the form's values, by id.
void CountTrial(const Form& form, const Example& example,
                absl::Span<const Type> types, CheckCoverage& coverage);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_COVERAGE_H_
