#ifndef GRAFT_REWRITER_LITERAL_CARRIER_H_
#define GRAFT_REWRITER_LITERAL_CARRIER_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "graft/matcher/match.h"

namespace graft {

// With `ignore_literals`, a match may have other literals than the pattern. One
// that the replacement repeats, for the same parameter of the same operator, is
// carried over. For any other, the replacement is not known to be right.
class LiteralCarrier {
 public:
  explicit LiteralCarrier(const Match& match);

  // What to write for `literal` in the replacement's `call`.
  Argument Carry(const Node& call, absl::string_view parameter,
                 const Argument& literal);
  absl::Status CheckAllCarried(const Match& match) const;

 private:
  // A literal of the pattern, and what it matched.
  struct MatchedLiteral {
    const Node* call;  // Of the pattern.
    std::string parameter;
    Argument wanted;
    Argument found;
    bool differs;
    bool carried = false;
  };

  std::vector<MatchedLiteral> literals_;
};

}  // namespace graft

#endif  // GRAFT_REWRITER_LITERAL_CARRIER_H_
