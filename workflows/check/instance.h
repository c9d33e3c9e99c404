// A form with its operands is a small model, which the rule is applied to by
// the real matcher.

#ifndef GRAFT_WORKFLOWS_CHECK_INSTANCE_H_
#define GRAFT_WORKFLOWS_CHECK_INSTANCE_H_

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/model/model.h"
#include "graft/rewriter/rule.h"
#include "graft/workflows/check/example.h"
#include "graft/workflows/check/form.h"

namespace graft::checking {

// An assumption, with the names of the values that it is about.
struct BoundAssumption {
  std::string name;
  std::vector<std::string> values = {};
  std::vector<double> numbers = {};  // Literals that it is about.
};

struct Instance {
  Model pattern;
  // As the rule built it, without the copies that the rewriter might add.
  Model replacement;
  // The value, in both, for each tensor of MakeTensors().
  std::vector<std::string> inputs;
  std::vector<BoundAssumption> assumptions;
};

inline constexpr int kDoesNotRun = std::numeric_limits<int>::max();

// Why the rule leaves an example alone.
struct Rejection {
  int unmet = 0;                    // Lower is nearer to being admitted.
  std::vector<size_t> blamed = {};  // Operands worth changing; may be empty.
  std::string reason = {};
};

// Exactly one of the two is set.
struct Admission {
  std::optional<Instance> instance = {};
  std::optional<Rejection> rejection = {};
};

Pattern WithoutConditions(const Pattern& pattern);

// Makes the replacement what the rewriter makes of the pattern. False if it
// leaves the pattern alone.
absl::StatusOr<bool> ApplyRewriter(const Rule& rule, Instance& instance);

// `unconditional` is the rule's pattern WithoutConditions(), and `types` is
// what Runner::Complete() gave. Fails if the rule itself does.
absl::StatusOr<Admission> Instantiate(const Rule& rule,
                                      const Pattern& unconditional,
                                      const Form& form, const Example& example,
                                      absl::Span<const Type> types);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_INSTANCE_H_
