#ifndef GRAFT_OPS_BATCH_NORM_H_
#define GRAFT_OPS_BATCH_NORM_H_

#include <optional>
#include <string>
#include <vector>

#include "graft/ir/node.h"

namespace graft {

// A call that normalizes axis 1 of its input, however ATen spells it. Its first
// result is the output.
struct BatchNorm {
  // False only if the call is sure to use `mean` and `variance`.
  bool may_use_batch_statistics() const { return training.AsBool() != false; }

  Argument input;
  // Each of these four may be None.
  Argument weight;
  Argument bias;
  Argument mean;
  Argument variance;
  Argument training;
  Argument epsilon;
};

std::optional<BatchNorm> AsBatchNorm(const Node& node);

// The targets that AsBatchNorm() reads.
std::vector<std::string> BatchNormOperators();

}  // namespace graft

#endif  // GRAFT_OPS_BATCH_NORM_H_
