#ifndef GRAFT_REWRITER_SUBSTITUTION_H_
#define GRAFT_REWRITER_SUBSTITUTION_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "graft/ir/effects.h"
#include "graft/matcher/match.h"
#include "graft/rewriter/lineage.h"
#include "graft/rewriter/report.h"
#include "graft/rewriter/rule.h"

namespace graft {

struct SubstitutionOptions {
  bool infer_types = true;     // See RewriteOptions.
  Lineage* lineage = nullptr;  // If set, it takes long lists of layers.
};

// Replaces one match by `rule`. `effects` must track the graph. After a
// refusal, a skip or an error, the graph is as it was.
absl::StatusOr<Replaced> Substitute(const Rule& rule, const Match& match,
                                    const Effects& effects,
                                    const SubstitutionOptions& options);

// Fails if a graph may not grow to so many nodes.
absl::Status CheckGrowth(size_t nodes);

// The layer by which reports know `match`.
std::string LabelOf(const Rule& rule, const Match& match);

}  // namespace graft

#endif  // GRAFT_REWRITER_SUBSTITUTION_H_
