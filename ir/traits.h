// What holds of an operator whatever its arguments. Ask Node::Has().

#ifndef GRAFT_IR_TRAITS_H_
#define GRAFT_IR_TRAITS_H_

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace graft {

// A fact about an operator. PyTorch's tags give some, and traits.txt the rest.
enum class Trait : uint8_t {
  // Each element of its one result comes from the same element of its tensors,
  // which broadcast. PyTorch's tag `pointwise`.
  kPointwise,
  // It draws random numbers. PyTorch's tag `nondeterministic_seeded`.
  kRandom,
  // It may return or write an argument although no mark says so. PyTorch's tag
  // `maybe_aliasing_or_mutating`.
  kUnannotatedEffects,

  // Memory.
  kReturnsArgument,   // Or a view of one, although no mark says so.
  kRewritesElements,  // Not pointwise, but in place it changes elements alone.
  kReshapesInPlace,   // It may give an existing tensor another shape.
  kKeepsStatistics,   // In train mode it writes running_mean and running_var.
  kComparesIdentity,  // It asks whether its two operands are one object.
  kRevealsIdentity,   // It gives a number for the object that it is given.

  // Shapes.
  kStaticShapes,  // No element of an operand decides the shape of a result.
  kKeepsRank,     // Its result has the rank of its first argument.
  kViewOrQuery,   // It reads no element, or only copies them.
  kAsksForShape,  // It gives no more than a tensor's sizes, dtype or device.
  kFill,          // It makes a tensor like another, and reads no element.
  kReadsNumber,   // It makes a number of a tensor's one element.
  kConverts,      // Its result is its first argument, stored in another way.

  // Functions.
  kAmbient,    // It has no effects, but its answer is not in its operands.
  kAssertion,  // It does nothing but fail if its operands are wrong.
  kPrimitive,  // One of TorchScript's own functions, without effects.
  kBranch,   // It runs its first block if its operand is true, else its second.
  kWrapper,  // It runs its one block once.

  // Families.
  kAffine,  // With a constant for one operand, it scales or shifts the other.
  kAttention,
  kAverage,  // Of the pixels of an image, among other things.
  kBatchedMatmul,
  kDropout,
  kLayerNorm,
  kSigmoid,
  kSoftmax,
};

// A set of traits.
class Traits {
 public:
  bool Has(Trait trait) const { return (bits_ & Bit(trait)) != 0; }
  void Add(Trait trait) { bits_ |= Bit(trait); }
  void Add(Traits traits) { bits_ |= traits.bits_; }
  bool operator==(const Traits&) const = default;

 private:
  static uint64_t Bit(Trait trait) {
    return uint64_t{1} << static_cast<int>(trait);
  }

  uint64_t bits_ = 0;
};

// An operator without the underscore of its in-place form: "aten.relu" for
// "aten.relu_". `op` has no overload.
absl::string_view FunctionalName(absl::string_view op);
// The reverse, whether or not PyTorch has such a form.
std::string InPlaceName(absl::string_view op);

// What traits.txt says of `target`, whose operator is `op`. Node::Has() knows
// PyTorch's tags too.
Traits ListedTraits(absl::string_view op, absl::string_view target);

// The operators that traits.txt lists under `trait`, as it spells them.
absl::Span<const std::string> OperatorsListedAs(Trait trait);

}  // namespace graft

#endif  // GRAFT_IR_TRAITS_H_
