// Finds patterns in a graph, nested blocks included.
//
//   ABSL_ASSIGN_OR_RETURN(Pattern pattern, Pattern::Parse(text));
//   ABSL_ASSIGN_OR_RETURN(std::vector<Match> matches,
//                         FindMatches(pattern, graph));
//   for (const Match& match : matches) {
//     match.node("conv")->metadata()["precision"] = "int8";
//   }

#ifndef GRAFT_MATCHER_MATCHER_H_
#define GRAFT_MATCHER_MATCHER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"
#include "graft/matcher/match.h"    // IWYU pragma: export
#include "graft/matcher/pattern.h"  // IWYU pragma: export

namespace graft {

inline constexpr int64_t kDefaultMaxSteps = 1'000'000;

struct MatchOptions {
  // Of matches that share a node, keeps only the first.
  bool remove_overlapping_matches = true;
  // A step is one guess: a candidate for a further output or a sibling, an
  // order of operands, an alternative, or a repetition. Each node that a search
  // starts from has 64 free. Past the limit, the search fails with
  // kResourceExhausted.
  int64_t max_steps = kDefaultMaxSteps;
  // Takes the roots from the end of the graph back, so that later ones win an
  // overlap and come first.
  bool from_the_end = false;
};

// The matches, in the program order of their roots. No inner value of a match
// is read outside it, and fusing it into one node would form no cycle.
absl::StatusOr<std::vector<Match>> FindMatches(
    const Pattern& pattern, const Graph& graph,
    const MatchOptions& options = {});

// The same for many patterns, in one pass. At one root, earlier patterns come
// first.
absl::StatusOr<std::vector<Match>> FindMatches(
    absl::Span<const Pattern> patterns, const Graph& graph,
    const MatchOptions& options = {});

// A place where a pattern almost matched.
struct Miss {
  Node* node = nullptr;  // The one at fault; null if there was no candidate.
  int matched = 0;       // How many of the pattern's nodes did match.
  // "conv2d at layer1.0.conv1 matched, but its result has a second reader".
  std::string reason = {};
  // The node at fault has the operator that the pattern has there.
  bool same_operator = false;
};

// Why each node that has the operator of the pattern's root starts no match,
// the nearest miss first.
absl::StatusOr<std::vector<Miss>> ExplainMisses(
    const Pattern& pattern, const Graph& graph,
    const MatchOptions& options = {});

}  // namespace graft

#endif  // GRAFT_MATCHER_MATCHER_H_
