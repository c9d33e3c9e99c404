// Makes hard examples of ordinary ones. A small change to inputs that a rule
// admits is far more often admitted than a fresh guess is.

#ifndef GRAFT_WORKFLOWS_CHECK_VARIATION_H_
#define GRAFT_WORKFLOWS_CHECK_VARIATION_H_

#include <cstddef>

#include "absl/types/span.h"
#include "graft/workflows/check/dice.h"
#include "graft/workflows/check/example.h"
#include "graft/workflows/check/proposals.h"

namespace graft::checking {

// Makes one random change, to one operand or to all that have something in
// common with it. It may leave operands unbound, or unfit for one another; see
// Runner::Complete(). If any are `blamed` for a condition that fails, it
// changes one of those, in a way that a condition could see.
void Vary(absl::Span<const size_t> blamed, Dice& dice, Theme& theme,
          Example& example);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_VARIATION_H_
