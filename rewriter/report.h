#ifndef GRAFT_REWRITER_REPORT_H_
#define GRAFT_REWRITER_REPORT_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "graft/ir/argument.h"
#include "graft/ir/node.h"

namespace graft {

// A rule found its shape, and left it alone.
struct Refusal {
  bool operator==(const Refusal&) const = default;

  std::string rule;
  std::string layer;
  std::string reason;
};

// One match that was replaced. A later rewrite may have erased its parts.
struct Replaced {
  std::vector<std::string> layers;  // Of the nodes that were matched.
  std::vector<Node*> nodes;         // Those inserted.
  std::vector<Argument> outputs;    // What stands for the pattern's outputs.
};

struct RewriteReport {
  enum class Stop : uint8_t { kSettled, kRoundLimit, kRewriteLimit };

  int total_fired() const {
    int total = 0;
    for (const auto& [rule, times] : fired) total += times;
    return total;
  }

  Stop stop = Stop::kSettled;
  int rounds = 0;
  std::map<std::string, int> fired = {};  // Times, by rule; never zero.
  std::vector<Refusal> refusals = {};     // Those that still stand at the end.
  // It stopped at a limit that raising would not help: the graph had returned
  // to an earlier form, or kept growing.
  bool endless = false;
  int prepared = 0;  // The edits that Rule::prepare made.
};

}  // namespace graft

#endif  // GRAFT_REWRITER_REPORT_H_
