#include <iterator>
#include <set>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/conformance/quant_patterns/steps.pb.h"
#include "graft/conformance/trial.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::conformance {
namespace {

using Lines = std::vector<std::string>;

std::string Without(const Lines& lines, const Lines& others) {
  Lines rest;
  absl::c_set_difference(lines, others, std::back_inserter(rest));
  return absl::StrJoin(rest, "\n");
}

// Order does not count, but repeats do.
absl::Status ExpectLines(Trial& trial, absl::string_view name, Lines actual) {
  ABSL_ASSIGN_OR_RETURN(const Datum* golden, trial.Take(name));
  Lines expected;
  for (const Datum& item : golden->list().items()) {
    expected.push_back(item.text());
  }
  absl::c_sort(actual);
  if (expected == actual) return absl::OkStatus();
  return Mismatch(absl::StrCat(name, " only in PyTorch:\n",
                               Without(expected, actual), "\nonly in graft:\n",
                               Without(actual, expected)));
}

std::string Spell(const ReversedFusion& fusion) {
  return absl::StrCat(fusion.ToString(), " @", fusion.base_index);
}

absl::Status CheckFusionTable(Trial& trial, const FusionTableStep& step) {
  ABSL_ASSIGN_OR_RETURN(const PatternTable table,
                        PatternTable::ForBackend(step.backend()));
  Lines fusions;
  for (const ReversedFusion& fusion : table.ReversedFusions()) {
    fusions.push_back(Spell(fusion));
  }
  return ExpectLines(trial, "fusions", fusions);
}

absl::Status CheckRelatedSets(Trial& trial, const RelatedSetsStep& /*step*/) {
  ABSL_ASSIGN_OR_RETURN(const PatternTable table,
                        PatternTable::ForBackend("native"));
  Lines sets;
  std::set<Operator> all;
  for (const std::vector<Operator>& set : table.related_sets()) {
    std::set<std::string> names;
    for (const Operator& op : set) names.insert(op.ToString());
    sets.push_back(absl::StrJoin(names, " "));
    all.insert(set.begin(), set.end());
  }
  ABSL_RETURN_IF_ERROR(ExpectLines(trial, "sets", sets));
  Lines pairs;
  for (const Operator& a : all) {
    for (const Operator& b : all) {
      if (table.AreRelated(a, b)) {
        pairs.push_back(absl::StrCat(a.ToString(), " ", b.ToString()));
      }
    }
  }
  return ExpectLines(trial, "pairs", pairs);
}

absl::Status CheckVerdicts(Trial& trial, const FusionVerdictsStep& /*step*/) {
  ABSL_ASSIGN_OR_RETURN(const Datum* text, trial.Take("graph"));
  ABSL_ASSIGN_OR_RETURN(const Graph graph, ParseGraph(text->text()));
  ABSL_ASSIGN_OR_RETURN(const PatternTable table,
                        PatternTable::ForBackend("native"));
  const std::vector<ReversedFusion> fusions = table.ReversedFusions();
  const std::vector<Node*> nodes = graph.AllNodes();
  Lines verdicts;
  for (int seen = -1; seen < std::ssize(nodes); ++seen) {
    const NodeSet seen_nodes = seen < 0 ? NodeSet() : NodeSet({nodes[seen]});
    for (int index = 0; index < std::ssize(nodes); ++index) {
      for (const ReversedFusion& fusion : fusions) {
        if (!EndsFusion(*nodes[index], fusion, seen_nodes)) continue;
        verdicts.push_back(
            absl::StrCat("seen ", seen, ", node ", index, ": ", Spell(fusion)));
      }
    }
  }
  return ExpectLines(trial, "verdicts", verdicts);
}

const bool kRegistered =
    RegisterStep(fusion_table, Role::kCheck, CheckFusionTable) &&
    RegisterStep(related_sets, Role::kCheck, CheckRelatedSets) &&
    RegisterStep(fusion_verdicts, Role::kCheck, CheckVerdicts);

}  // namespace
}  // namespace graft::conformance
