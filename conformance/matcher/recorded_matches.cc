#include "graft/conformance/matcher/recorded_matches.h"

#include <cstddef>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/conformance/mismatch.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/matcher/matcher.h"

namespace graft::conformance {
namespace {

std::vector<std::string> Strings(const Datum& list) {
  std::vector<std::string> strings;
  for (const Datum& item : list.list().items()) strings.push_back(item.text());
  return strings;
}

bool Has(const Datum& options, absl::string_view option) {
  return absl::c_linear_search(Strings(options), option);
}

std::string Name(const Value& value) {
  return value.node()->kind() == NodeKind::kGetAttr ? value.node()->target()
                                                    : value.name();
}

// As match_text() in fx_text.py.
std::string MatchText(const Match& match) {
  std::vector<std::string> parts;
  for (const Node* node : match.pattern().graph().body()) {
    if (node->results().empty()) continue;
    const Argument& bound = match.BindingOf(*node->result());
    parts.push_back(
        absl::StrCat(Name(*node->result()), "=",
                     bound.value() ? Name(*bound.value()) : bound.ToString()));
  }
  absl::c_sort(parts);
  for (const auto& [key, node] : match.named_nodes()) {
    parts.push_back(absl::StrCat(key, ":", Name(*node->result())));
  }
  return absl::StrJoin(parts, " ");
}

absl::Status CheckAnnotations(const MatchStep& step, const Graph& graph,
                              absl::Span<const Match> matches) {
  for (const std::string& key : step.named()) {
    for (const Match& match : matches) {
      Node* node = match.named_nodes()[key];
      if (node == nullptr) return Mismatch("no node is named " + key);
      node->metadata()[key] = "annotated";
    }
    const size_t annotated = absl::c_count_if(
        graph.AllNodes(),
        [&](const Node* node) { return node->metadata().contains(key); });
    ABSL_RETURN_IF_ERROR(ExpectEqual(key, matches.size(), annotated));
  }
  return absl::OkStatus();
}

}  // namespace

PatternOptions RecordedOptions(const Datum& options) {
  return {.ignore_literals = Has(options, "ignore_literals=True"),
          .match_output = Has(options, "match_output=True"),
          .match_placeholder = Has(options, "match_placeholder=True")};
}

absl::Status CheckRecordedMatches(const MatchStep& step, const Datum& options,
                                  const Pattern& pattern, const Graph& graph,
                                  const Datum& recorded) {
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<Match> matches,
      FindMatches(pattern, graph,
                  {.remove_overlapping_matches =
                       !Has(options, "remove_overlapping_matches=False")}));
  if (step.has_count()) {
    ABSL_RETURN_IF_ERROR(
        ExpectEqual("matches", step.count(), static_cast<int>(matches.size())));
  }
  if (!step.has_count() || recorded.has_list()) {
    std::vector<std::string> found;
    for (const Match& match : matches) found.push_back(MatchText(match));
    ABSL_RETURN_IF_ERROR(ExpectEqual(
        absl::StrCat(PrintGraph(pattern.graph()), "in ", PrintGraph(graph)),
        absl::StrJoin(Strings(recorded), "; "), absl::StrJoin(found, "; ")));
  }
  return CheckAnnotations(step, graph, matches);
}

}  // namespace graft::conformance
