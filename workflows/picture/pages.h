// Pages that draw a model's graph, grouped by module. Each is one file that
// loads nothing else, and shows every name as text. None holds any weight.

#ifndef GRAFT_WORKFLOWS_PICTURE_PAGES_H_
#define GRAFT_WORKFLOWS_PICTURE_PAGES_H_

#include <string>

#include "absl/strings/string_view.h"
#include "graft/model/model.h"
#include "graft/model/regions/regions.h"
#include "graft/workflows/diff/diff.h"
#include "graft/workflows/match.h"

namespace graft {

// `diff` is what DiffModels() gave for the two models.
std::string DiffToHtml(const ModelDiff& diff, const Model& before,
                       const Model& after,
                       absl::string_view before_title = "before",
                       absl::string_view after_title = "after");

// For all the near misses, ask for MatchJob::explain.
std::string MatchesToHtml(const MatchReport& report,
                          absl::string_view title = "model");

// `partitioned` is what PartitionModel() gave for `model`.
std::string RegionsToHtml(const Model& model,
                          const PartitionedModel& partitioned,
                          absl::string_view title = "model");

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_PICTURE_PAGES_H_
