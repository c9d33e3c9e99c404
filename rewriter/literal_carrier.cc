#include "graft/rewriter/literal_carrier.h"

#include <cstddef>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/matcher/calls.h"
#include "graft/matcher/pattern_plan.h"
#include "graft/rewriter/rule.h"

namespace graft {
namespace {

// `wanted` with the match's values in it: `found`, but for ignored literals.
Argument Instantiate(const Argument& wanted, const Match& match) {
  return wanted.MapValues(
      [&](Value* value) { return match.BindingOf(*value); });
}

}  // namespace

LiteralCarrier::LiteralCarrier(const Match& match) {
  if (!match.pattern().options().ignore_literals) return;
  for (const PatternStep* call : match.pattern().plan().calls) {
    const PatternStep& step = *call;
    const Node& node = *match.NodeOf(*step.node);
    const bool swapped =
        match.pattern().options().commutative && Commutes(node) &&
        (Instantiate(step.node->arg(0), match) == node.arg(1) ||
         Instantiate(step.node->arg(1), match) == node.arg(0));
    size_t index = 0;
    PairArguments(step, node, swapped, [&](const ArgumentPair& pair) {
      literals_.push_back(
          {.call = step.node,
           .parameter =
               pair.name.empty() ? absl::StrCat(index) : std::string(pair.name),
           .wanted = *pair.wanted,
           .found = *pair.found,
           .differs = !SameLiteral(Instantiate(*pair.wanted, match),
                                   *pair.found, pair.type)});
      ++index;
      return true;
    });
  }
}

Argument LiteralCarrier::Carry(const Node& call, absl::string_view parameter,
                               const Argument& literal) {
  std::vector<MatchedLiteral*> sources;
  for (MatchedLiteral& matched : literals_) {
    if (matched.parameter == parameter && matched.wanted == literal &&
        FunctionalName(matched.call->op()) == FunctionalName(call.op())) {
      sources.push_back(&matched);
    }
  }
  if (sources.empty() || absl::c_any_of(sources, [&](const auto* source) {
        return source->found != sources.front()->found;
      })) {
    return literal;
  }
  for (MatchedLiteral* source : sources) source->carried = true;
  return sources.front()->found;
}

absl::Status LiteralCarrier::CheckAllCarried(const Match& match) const {
  for (const MatchedLiteral& literal : literals_) {
    if (!literal.differs || literal.carried) continue;
    return Refuse(absl::StrCat(
        Describe(*match.NodeOf(*literal.call)), " has ",
        literal.found.ToString(), " where the pattern has ",
        literal.wanted.ToString(),
        ", and the replacement has no place for it; make it an input"));
  }
  return absl::OkStatus();
}

}  // namespace graft
