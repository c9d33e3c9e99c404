#include "graft/workflows/check/operators.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <array>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "graft/ir/traits.h"

namespace graft::checking {

bool MaySum(const Node& call) {
  constexpr auto kWithoutSums = std::to_array(
      {Trait::kPointwise, Trait::kViewOrQuery, Trait::kFill, Trait::kConverts,
       Trait::kAssertion, Trait::kDropout, Trait::kReshapesInPlace});
  // Python's functions of numbers have no schema.
  return call.schema() != nullptr && !IsCopy(call) &&
         absl::c_none_of(kWithoutSums,
                         [&](Trait trait) { return call.Has(trait); });
}

bool IsCopy(const Node& call) {
  return call.op() == "aten.clone" || call.op() == "aten.contiguous" ||
         (absl::EndsWith(call.op(), "_copy") && call.op() != "aten._to_copy" &&
          call.operands().size() == 1);
}

bool TakesNumberFor(const Node& call, absl::string_view parameter) {
  return parameter == "other" && call.Has(Trait::kAffine);
}

std::vector<std::string> OverloadsOf(absl::string_view op) {
  const std::string name = absl::StrReplaceAll(op, {{".", "::"}});
  std::vector<std::string> targets;
  for (const c10::OperatorName& each :
       c10::Dispatcher::singleton().getAllOpNames()) {
    if (each.name != name) continue;
    targets.push_back(absl::StrCat(
        op, ".", each.overload_name.empty() ? "default" : each.overload_name));
  }
  absl::c_sort(targets);
  return targets;
}

}  // namespace graft::checking
