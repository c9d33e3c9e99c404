#include "graft/rewriter/rule.h"

#include <string>
#include <utility>

#include "absl/strings/cord.h"
#include "graft/ir/status.h"

namespace graft {
namespace {

constexpr absl::string_view kRefusalMark = "graft/refusal";
constexpr absl::string_view kSkipMark = "graft/skip";

absl::Status Marked(absl::string_view mark, absl::string_view message) {
  absl::Status status = absl::FailedPreconditionError(message);
  status.SetPayload(mark, absl::Cord());
  return status;
}

}  // namespace

absl::Status Refuse(absl::string_view reason) {
  return Marked(kRefusalMark, reason);
}

absl::Status Skip() { return Marked(kSkipMark, "skipped"); }

bool IsRefusal(const absl::Status& status) {
  return status.GetPayload(kRefusalMark).has_value();
}

bool IsSkip(const absl::Status& status) {
  return status.GetPayload(kSkipMark).has_value();
}

absl::StatusOr<Rule> RuleFromGraphs(absl::string_view name, Pattern pattern,
                                    Graph replacement,
                                    ReplacementOptions options) {
  ABSL_ASSIGN_OR_RETURN(Replacement build,
                        ReplacementFromGraph(pattern, std::move(replacement),
                                             std::move(options)));
  return Rule{.name = std::string(name),
              .pattern = std::move(pattern),
              .replacement = std::move(build)};
}

}  // namespace graft
