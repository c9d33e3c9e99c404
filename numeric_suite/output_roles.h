// What the outputs of a model are, as far as its graph and their names show.

#ifndef GRAFT_NUMERIC_SUITE_OUTPUT_ROLES_H_
#define GRAFT_NUMERIC_SUITE_OUTPUT_ROLES_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/output_error.h"

namespace graft {

// One for each of Flatten(outputs), which `model` returned. Without a model, a
// matrix that comes first is taken for scores. May throw.
std::vector<OutputRole> FindOutputRoles(const Model* model,
                                        const Values& outputs);

// The outputs that `metric` judges. An output that the user has chosen for a
// metric of classes holds scores, so this may change its role.
absl::StatusOr<std::vector<size_t>> ChooseOutputs(const Metric& metric,
                                                  absl::Span<OutputRole> roles);

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_OUTPUT_ROLES_H_
