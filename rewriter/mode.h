// The train/eval switch for a graph, whose operators have the mode written into
// their arguments. freezing/mode/ has the same for a whole model.

#ifndef GRAFT_REWRITER_MODE_H_
#define GRAFT_REWRITER_MODE_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/ir/graph.h"
#include "graft/rewriter/report.h"

namespace graft {

enum class Mode : uint8_t { kTrain, kEval };

struct ModeOptions {
  // Layers that do the same in both modes, as selectors: "head" or "head.drop".
  // The graph remembers them for later switches.
  std::vector<std::string> keep = {};
  // For a caller whose user has not named the mode: fail, rather than switch a
  // call whose code may fix its mode.
  bool ask = false;
};

struct ModeReport {
  std::map<std::string, int> switched = {};  // Calls, by rule.
  // Layers that stay in the other mode because their code fixes it, or that may
  // not behave as the eager module would because the graph does not hold what
  // that takes.
  std::vector<Refusal> warnings = {};
  // Layers that were switched although their code may fix their mode.
  std::vector<std::string> assumed = {};
};

// Makes `graph` behave as its module does after train() or eval(). What eval
// mode has no use for is kept in node metadata, so the switch can be undone.
// Fails with kFailedPrecondition if eval mode would keep random numbers or
// writes to state that may well belong to train mode. Pointers into the graph
// are void after an error, which changes nothing else.
absl::StatusOr<ModeReport> SetMode(Mode mode, Graph& graph,
                                   const ModeOptions& options = {});

}  // namespace graft

#endif  // GRAFT_REWRITER_MODE_H_
