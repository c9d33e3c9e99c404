#ifndef GRAFT_NUMERIC_SUITE_PAIRING_STEPS_H_
#define GRAFT_NUMERIC_SUITE_PAIRING_STEPS_H_

#include <vector>

#include "graft/numeric_suite/pairing/dataflow.h"

namespace graft::pairing {

// Calls of two models that do the same work. The results of the last on one
// side correspond to those of the last on the other.
struct Step {
  Nodes reference;
  Nodes other;
};

// Pairs calls by their provenance where the graphs bear it out, and otherwise
// by what they read and do. No call is in two steps. May throw.
std::vector<Step> MatchSteps(const Dataflow& reference, const Dataflow& other);

}  // namespace graft::pairing

#endif  // GRAFT_NUMERIC_SUITE_PAIRING_STEPS_H_
