#ifndef GRAFT_REWRITER_PATIENCE_H_
#define GRAFT_REWRITER_PATIENCE_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "graft/ir/graph.h"
#include "graft/rewriter/rewriter.h"

namespace graft {

// Decides when to give up on rules. A rule that moves a call along a chain
// takes a round for each link, so a limit that the caller did not set gives way
// while the graph neither returns to an earlier form nor keeps growing.
class Patience {
 public:
  // Both must outlive it.
  Patience(const Graph& graph, const RewriteOptions& options);

  // Asked before each round, which it then counts.
  bool AllowsRound();
  bool AllowsRewrite() const;
  void CountRewrite();

  int rounds() const { return rounds_; }
  int64_t rewrites() const { return rewrites_; }
  // See RewriteReport::endless.
  bool endless() const { return repeats_ || KeepsGrowing(); }

 private:
  bool KeepsGrowing() const;

  const Graph& graph_;
  const RewriteOptions& options_;
  const int64_t first_size_;
  int rounds_ = 0;
  int64_t rewrites_ = 0;
  size_t largest_size_;
  int last_growth_ = 0;      // The round in which it became that large.
  int64_t next_sample_ = 0;  // In rewrites.
  absl::flat_hash_set<size_t> forms_;
  bool repeats_ = false;
};

}  // namespace graft

#endif  // GRAFT_REWRITER_PATIENCE_H_
