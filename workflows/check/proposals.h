// Guesses at operands that a call will accept. Only running it tells.

#ifndef GRAFT_WORKFLOWS_CHECK_PROPOSALS_H_
#define GRAFT_WORKFLOWS_CHECK_PROPOSALS_H_

#include <vector>

#include "absl/types/span.h"
#include "graft/ir/type.h"
#include "graft/workflows/check/dice.h"
#include "graft/workflows/check/example.h"
#include "graft/workflows/check/form.h"

namespace graft::checking {

// What the operands of one example tend to have in common. Independent guesses
// would seldom fit together.
struct Theme {
  static Theme Draw(absl::Span<const double> named, Dice& dice);

  DType dtype = DType::kFloat32;
  Sizes sizes = {};  // Those to choose from.
  double constant_share = 0;
  double hint_share = 0;  // How often a slot's hint is taken.
  bool positive = false;
  std::vector<double> named = {};  // See NamedNumbers().
};

// `types` holds, by value id, the type of each value of the slot's form that
// has been bound or computed so far.
Operand Propose(const Slot& slot, absl::Span<const Type> types,
                const Theme& theme, Dice& dice);

DType DrawDType(Dice& dice);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_PROPOSALS_H_
