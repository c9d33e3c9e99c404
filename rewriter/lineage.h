#ifndef GRAFT_REWRITER_LINEAGE_H_
#define GRAFT_REWRITER_LINEAGE_H_

#include <string>
#include <vector>

#include "graft/ir/graph.h"

namespace graft {

// Holds long lists of layers while rules are applied. A node that swallows a
// chain stands for one more layer after each rewrite, and copying them all each
// time would take quadratic time.
class Lineage {
 public:
  // `layers` or, if they are many, the first and a reference to them all.
  std::vector<std::string> Shorten(std::vector<std::string> layers);
  // Replaces the references in `graph` by the layers that they stand for.
  void Restore(const Graph& graph) const;

 private:
  std::vector<std::vector<std::string>> lists_;
};

}  // namespace graft

#endif  // GRAFT_REWRITER_LINEAGE_H_
